#include "api/expect.hpp"
#include "api/job.hpp"
#include "base/file.hpp"
#include "report/reports.hpp"

namespace tensorglass {

using namespace tg;
using api::Job;

std::string version() { return TENSORGLASS_VERSION; }

Report run(const std::string& path, const std::string& input_path, const std::string& output_path,
           const Options& options) {
  if (input_path.empty() || (output_path.empty() && options.expected_path.empty())) {
    bad_input(
        "running needs an input file, and a file to write (-o) or to compare with (--expect)");
  }
  Job job(path, input_path, options, Job::Needs::Results);
  const Samples& samples = *job.data();
  const std::vector<NamedTensor> outputs = job.naming_file([&] {
    cpu::Executor executor = job.take_executor();
    executor.keep_state(options.keep_state);
    std::vector<std::vector<Tensor>> results;
    for (int64_t i = 0; i < samples.count(); ++i) results.push_back(executor.run(samples.at(i)));
    return samples.collect(output_ports(job.package().graph), results);
  });
  std::vector<report::Comparison> comparisons;
  if (!options.expected_path.empty())
    comparisons = api::expect(outputs, options.expected_path, options.min_sqnr_db);
  if (!output_path.empty())
    write_files({{output_path, npz_bytes(outputs)}},
                {path, input_path, options.calibration_path, options.expected_path});
  return report::run_report(job.package(), samples.count(), outputs, comparisons, output_path);
}

Report inspect(const std::string& path, const Options& options) {
  return report::summary_report(Job(path, "", options, Job::Needs::Layers).summary());
}

Report targets() {
  std::vector<Target> all;
  for (const std::string& name : built_in_target_names()) all.push_back(load_target(name));
  return report::targets_report("Built-in targets", all);
}

}  // namespace tensorglass
