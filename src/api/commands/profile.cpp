#include "api/files/log_files.hpp"
#include "api/files/report_files.hpp"
#include "api/language/npu.hpp"
#include "api/options/user_call.hpp"
#include "backends/ethos_u/vela_ini.hpp"
#include "language/files/open.hpp"
#include "observed/comparison.hpp"
#include "profile/remedies.hpp"
#include "report/profile/output.hpp"
#include "report/reports.hpp"

namespace tensorglass {

using namespace tg;

Report profile(const std::string& path, const ProfileOptions& levels, const Options& options) {
  const api::UserCall call(api::Verb::Profile, options);
  if (language::names_model(path)) {
    if (options.target.empty())
      bad_input("timing a language model needs a target; `generate` measures it on this computer");
    if (!levels.trace_path.empty() || levels.tensors || levels.instructions || levels.registers ||
        levels.registers_at)
      bad_input(
          "for the layers and instructions of a language model, profile the model.tgx that "
          "`compile` writes");
    return api::time_language(path, {{options.target, options.settings}}, options);
  }
  api::check_report_path(options);
  std::optional<api::LogFile> log;
  if (!options.observed_path.empty()) log.emplace(options.observed_path, options);
  const api::Built built = api::compile(api::load(path, options), {.may_use_random_inputs = true});
  std::string trace;
  std::vector<tg::profile::Finding> findings;
  const tg::profile::Profile made = built.naming_file([&] {
    if (built.package().target.vendor) {
      bad_input("{} is a vendor profile, with no program to profile; `inspect` gives its estimates",
                quote(built.package().target.name));
    }
    return tg::profile::Profile(path, built.package(), built.checks());
  });
  std::optional<ObservedResult> seen;
  if (log)
    seen = observed::compare(made, log->evidence_for(made, built.package().graph), built.pool());
  Report result = built.naming_file([&] {
    findings = try_remedies(made, built, built.stages.compile);
    if (!levels.trace_path.empty()) trace = report::trace_json(made);
    return report::profile_report(made, findings, levels, seen);
  });
  if (options.wants_page()) {
    result.html =
        api::report_page(built, api::summarise(built), options, "profile", [&](auto& subject) {
          subject.findings = findings;
          subject.observed = seen ? &*seen : nullptr;
        }).html;
  }
  std::vector<OutputFile> files = api::page_file(result, options);
  if (!trace.empty()) files.push_back({levels.trace_path, {trace.begin(), trace.end()}});
  write_files(files, built.paths());
  if (options.target.empty() && !built.came_compiled && options.note)
    options.note(
        "this is an estimate for a CPU alone; give --target to profile the model on an NPU");
  return result;
}

Report import_target(const std::string& ini_path, const VelaSystem& system,
                     const std::string& output_path) {
  if (output_path.empty()) bad_input("importing needs a file to write");
  const Bytes ini = read_file(ini_path);
  std::string text;
  const Target target =
      in_context([&] { return printable(ini_path); },
                 [&] {
                   text = target_from_vela_ini(as_text(ini), system.accelerator,
                                               system.system_config, system.memory_mode);
                   return in_context([] { return "the target that it describes"; },
                                     [&] { return parse_target(output_path, text); });
                 });
  write_files({{output_path, {text.begin(), text.end()}}}, {ini_path});
  return report::targets_report("Written; give it to --target", {target});
}

}  // namespace tensorglass
