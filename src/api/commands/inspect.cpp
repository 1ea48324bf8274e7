// The commands that only describe a model or a target.
#include "api/building/build.hpp"
#include "api/options/user_call.hpp"
#include "profile/results.hpp"
#include "report/reports.hpp"
#include "tensorglass/model.hpp"

namespace tensorglass {

using namespace tg;

std::string version() { return TENSORGLASS_VERSION; }

Report inspect(const std::string& path, const Options& options) {
  const api::UserCall call(api::Verb::Inspect, options);
  return report::summary_report(
      api::summarise(api::compile(api::load(path, options, {.only_runs = true}),
                                  {.may_use_random_inputs = true, .may_fail = true})));
}

Summary Model::inspect(const Options& options) const {
  Options own = options;
  return std::get<Summary>(tensorglass::inspect(lend_to(own), own).result);
}

TargetInfo target_info(const std::string& target) {
  return tg::profile::result_of(load_target(target));
}

std::vector<TargetInfo> built_in_targets() {
  return std::get<std::vector<TargetInfo>>(targets().result);
}

Report targets() {
  std::vector<Target> all;
  for (const std::string& name : built_in_target_names()) all.push_back(load_target(name));
  return report::targets_report("Built-in targets", all);
}

Report show_target(const std::string& target) { return report::target_report(load_target(target)); }

}  // namespace tensorglass
