#include "api/vendor.hpp"

#include <filesystem>

#include "backends/vendor/file_form.hpp"
#include "backends/vendor/fitting.hpp"
#include "quant/diagnose/twin.hpp"

namespace tg::api {
namespace {

void add_next_command(const Job& job, const std::string& path, report::Summary& summary) {
  if (!summary.vendor) return;
  summary.vendor->file = path;
  summary.vendor->next_command = vendors::next_command(*job.package().target.vendor, path);
}

}  // namespace

void Job::quantise_for_vendor(Quantiser& own, Needs needs) {
  Graph& graph = package_.graph;
  const Precision precision = own.recipe().format.activations;
  if (!calibration_ && (precision == Precision::Float32 || quant::has_integer_layers(graph)))
    return own.keep();
  own.keep_in_float(vendors::layers_to_keep_in_float(graph, *package_.target.vendor, own.recipe()));
  if (calibration_) {
    quantisation_ = own.quantise(graph, family_->decisions);
    return;
  }
  if (!is_integer(precision)) return round_without_samples(own);
  if (needs == Needs::Structure || needs == Needs::Layers) {
    note(
        "without --calib the model is quantised on random inputs; real ones may keep more in "
        "floats");
  } else {
    bad_input(
        "it is a float model, to be quantised for {}. Give --calib with typical inputs (.npy, .npz "
        "or a folder of images; a hundred or so will do), or --activations float32",
        printable(package_.target.name));
  }
  own.quantise_blindly(graph);
}

void require_vendors_format(const Options& options, quant::Dialect dialect,
                            const std::string& path) {
  if (options.target.empty()) return;
  const Target target = load_target(options.target);
  if (!target.vendor || vendors::dialect_of(*target.vendor) == dialect) return;
  bad_input("{}: end the name in .{}, which is what the toolchain of {} takes", printable(path),
            word_for(target.vendor->format), printable(target.name));
}

Bytes vendor_file(const Graph& graph, const Vendor& vendor, const onnx::Storage& storage) try {
  return vendors::write_file(graph, vendor, storage);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Unsupported) throw;
  unsupported("{}\nReplace the layers, or cut them off with --outputs if they come last",
              error.what());
}

Bytes vendor_file(const Job& job) {
  return vendor_file(job.package().graph, *job.package().target.vendor, job.storage());
}

std::vector<OutputFile> vendor_files(const Job& job, const std::string& folder,
                                     report::Summary& summary) {
  const std::string name = vendors::file_name(*job.package().target.vendor);
  add_next_command(job, std::filesystem::path(folder) / name, summary);
  std::vector<OutputFile> files;
  files.push_back({name, vendor_file(job)});
  return files;
}

report::Summary summary_of_written(const Job& job, const std::string& path) {
  report::Summary summary = job.summary();
  add_next_command(job, path, summary);
  return summary;
}

}  // namespace tg::api
