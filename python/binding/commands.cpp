// Each command takes its arguments by name, and its options, in a dictionary each.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "results.hpp"
#include "tensorglass/language.hpp"

namespace tensorglass::python {
namespace {

/// All that any command takes beside its options.
struct Arguments {
  explicit Arguments(const nb::dict& given) {
    Fields fields(given);
    fields.take("file", file);
    fields.take("input", input);
    fields.take("output", output);
    fields.take("layers", levels.layers);
    fields.take("tensors", levels.tensors);
    fields.take("instructions", levels.instructions);
    fields.take("registers", levels.registers);
    fields.take("at", levels.registers_at);
    fields.take("trace", levels.trace_path);
    fields.take("limits", qualifying.limits_path);
    fields.take("against", qualifying.contract_path);
    fields.take("source", qualifying.source_path);
    fields.take("sla_ms", qualifying.sla_ms);
    fields.take("accelerator", system.accelerator);
    fields.take("system_config", system.system_config);
    fields.take("memory_mode", system.memory_mode);
    if (const nb::object all = fields["rows"]; !all.is_none()) {
      for (const nb::handle row : all) rows.push_back(row_from(row));
    }
    if (const nb::object all = fields["logs"]; !all.is_none()) {
      for (const nb::handle log : all) logs.push_back({from_str(log[0]), from_str(log[1])});
    }
    fields.finish();
    qualifying.input_path = input;
  }

  std::string file;
  std::string input;
  std::string output;
  ProfileOptions levels;
  QualifyOptions qualifying;
  VelaSystem system;
  std::vector<RowResult> rows;
  std::vector<BoardLog> logs;
};

using Given = const Arguments&;
using With = const Options&;

const std::map<std::string, Report (*)(Given, With)> kCommands = {
    {"compile", [](Given it, With options) { return compile(it.file, it.output, options); }},
    {"optimize", [](Given it, With options) { return optimize(it.file, it.output, options); }},
    {"quantize", [](Given it, With options) { return quantize(it.file, it.output, options); }},
    {"diagnose", [](Given it, With options) { return diagnose(it.file, options, it.input); }},
    {"run", [](Given it, With options) { return run(it.file, it.input, it.output, options); }},
    {"inspect", [](Given it, With options) { return inspect(it.file, options); }},
    {"bench", [](Given it, With options) { return bench(it.file, it.input, options); }},
    {"disassemble",
     [](Given it, With options) { return disassemble(it.file, it.output, options); }},
    {"assemble",
     [](Given it, With options) { return assemble(it.file, it.input, it.output, options); }},
    {"profile", [](Given it, With options) { return profile(it.file, it.levels, options); }},
    {"fit", [](Given it, With options) { return fit(it.logs, it.output, options); }},
    {"qualify",
     [](Given it, With options) { return qualify(it.file, it.output, it.qualifying, options); }},
    {"join_rows", [](Given it, With options) { return join_rows(it.file, it.rows, options); }},
    {"targets", [](Given, With) { return targets(); }},
    {"show_target", [](Given it, With) { return show_target(it.file); }},
    {"import_target", [](Given it, With) { return import_target(it.file, it.system, it.output); }}};

nb::object command(const std::string& name, const nb::dict& arguments, const nb::dict& given) {
  const Arguments own(arguments);
  Options options = options_from(given);
  options.return_outputs = true;
  return to_python(interruptibly([&] { return kCommands.at(name)(own, options); }));
}

using SweepFields = std::vector<std::pair<std::string, std::vector<std::string>>>;

std::pair<std::vector<std::string>, std::vector<Sweep>> targets_of(
    const std::vector<nb::str>& targets, const SweepFields& fields) {
  std::vector<std::string> names;
  for (const nb::str& target : targets) names.push_back(from_str(target));
  std::vector<Sweep> sweeps;
  for (const auto& [field, values] : fields) sweeps.push_back({field, values});
  return {names, sweeps};
}

nb::object all_rows(const nb::str& model, const std::vector<nb::str>& targets,
                    const SweepFields& fields, const nb::dict& given) {
  const std::string path = from_str(model);
  const auto asked = targets_of(targets, fields);
  const Options options = options_from(given);
  return to_python(
      interruptibly([&] { return compare(path, asked.first, asked.second, options); }));
}

nb::list rows_of(const std::vector<nb::str>& targets, const SweepFields& fields,
                 const nb::dict& given) {
  const auto asked = targets_of(targets, fields);
  const Options options = options_from(given);
  nb::list rows;
  for (const ComparisonRow& row :
       interruptibly([&] { return comparison_rows(asked.first, asked.second, options); }))
    rows.append(nb::make_tuple(to_str(row.target), row.settings, row.has_page));
  return rows;
}

nb::object one_row(const nb::str& model, const nb::str& target, std::vector<std::string> settings,
                   bool has_page, const nb::dict& given) {
  const std::string path = from_str(model);
  const ComparisonRow row{from_str(target), std::move(settings), has_page};
  const Options options = options_from(given);
  return to_python(interruptibly([&] { return compare_row(path, row, options); }));
}

}  // namespace

void add_commands(nb::module_& module) {
  module.def("version", version);
  module.def("command", command);
  module.def("is_language_model",
             [](const nb::str& path) { return is_language_model(from_str(path)); });
  module.def("compare", all_rows);
  module.def("comparison_rows", rows_of);
  module.def("compare_row", one_row);
}

}  // namespace tensorglass::python
