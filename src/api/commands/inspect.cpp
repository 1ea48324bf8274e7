// The commands that only describe a model or a target.
#include "api/building/build.hpp"
#include "api/commands/typed_summary.hpp"
#include "api/options/user_call.hpp"
#include "report/reports.hpp"
#include "tensorglass/model.hpp"

namespace tensorglass {

using namespace tg;

namespace {

profile::Summary inspected(const std::string& path, const Options& options) {
  const api::UserCall call(api::Verb::Inspect, options);
  return api::summarise(
      api::compile(api::load(path, options), {.may_use_random_inputs = true, .may_fail = true}));
}

}  // namespace

std::string version() { return TENSORGLASS_VERSION; }

Report inspect(const std::string& path, const Options& options) {
  return report::summary_report(inspected(path, options));
}

Summary Model::inspect(const Options& options) const {
  Options own = options;
  return api::typed_summary(inspected(lend_to(own), own));
}

TargetInfo target_info(const std::string& target) {
  const Target found = load_target(target);
  return {found.name, found.description, found.npu && !found.vendor};
}

std::vector<TargetInfo> built_in_targets() {
  std::vector<TargetInfo> all;
  for (const std::string& name : built_in_target_names()) all.push_back(target_info(name));
  return all;
}

Report targets() {
  std::vector<Target> all;
  for (const std::string& name : built_in_target_names()) all.push_back(load_target(name));
  return report::targets_report("Built-in targets", all);
}

Report show_target(const std::string& target) { return report::target_report(load_target(target)); }

}  // namespace tensorglass
