#include "api/building/build.hpp"
#include "api/options/user_call.hpp"
#include "report/reports.hpp"

namespace tensorglass {

using namespace tg;

std::string version() { return TENSORGLASS_VERSION; }

Report inspect(const std::string& path, const Options& options) {
  const api::UserCall call(api::Verb::Inspect, options);
  const api::Built built =
      api::compile(api::load(path, options), {.may_use_random_inputs = true, .may_fail = true});
  return report::summary_report(api::summarise(built));
}

Report targets() {
  std::vector<Target> all;
  for (const std::string& name : built_in_target_names()) all.push_back(load_target(name));
  return report::targets_report("Built-in targets", all);
}

Report show_target(const std::string& target) { return report::target_report(load_target(target)); }

}  // namespace tensorglass
