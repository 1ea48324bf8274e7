#include "observed/fit/fit.hpp"

#include <deque>

#include "api/building/build.hpp"
#include "api/files/log_files.hpp"
#include "api/options/user_call.hpp"
#include "report/profile/observed.hpp"

namespace tensorglass {

using namespace tg;

Report fit(const std::vector<BoardLog>& logs, const std::string& output_path,
           const Options& options) {
  const api::UserCall call(api::Verb::Fit, options);
  if (logs.empty()) bad_input("fitting needs a compiled model and its log");
  if (output_path.empty()) bad_input("fitting needs a file to write");
  // A profile points into its model, so neither may move.
  std::deque<api::LoadedModel> models;
  std::deque<tg::profile::Profile> profiles;
  std::vector<observed::Measured> measured;
  std::vector<std::string> inputs{options.target};
  for (const auto& [model_path, log_path] : logs) {
    const api::LoadedModel& loaded = models.emplace_back(api::load(model_path, options));
    loaded.naming_file([&] {
      if (!loaded.came_compiled)
        bad_input("it is not compiled for an NPU; give the compiled file that the board ran");
      if (loaded.model.target.text != models[0].model.target.text) {
        bad_input(
            "it was compiled for another target than {}; name the one to start from with --target",
            printable(models[0].path));
      }
      profiles.emplace_back(loaded.path, loaded.model, Checks::BoundsOnly);
    });
    observed::Evidence evidence =
        api::LogFile(log_path, options).evidence_for(profiles.back(), loaded.model.graph);
    if (evidence.has_control_flow) {
      unsupported("{}: its log does not say which of its branches or loops ran; fit other models",
                  printable(model_path));
    }
    measured.push_back({log_path, &profiles.back(), std::move(evidence)});
    inputs.insert(inputs.end(), {model_path, log_path});
  }
  const observed::Fitted fitted =
      observed::fit(models[0].model.target, measured, options.varied_fields, models[0].context);
  const std::string text = report::fitted_target_text(fitted.result, fitted.target.text);
  write_files({{output_path, {text.begin(), text.end()}}}, inputs);
  return report::fit_report(fitted.result, output_path);
}

}  // namespace tensorglass
