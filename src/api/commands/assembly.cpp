#include "api/building/build.hpp"
#include "api/options/user_call.hpp"
#include "base/file.hpp"
#include "compiler/deployment.hpp"
#include "graph/ops/delegate.hpp"
#include "npu/program/text.hpp"
#include "report/reports.hpp"

namespace tensorglass {
namespace {

using namespace tg;
using api::Built;

/// Some fields follow from the others and have no place in the stream, so it is the decoded
/// programs that get checked.
Package with_programs(Package package, const std::vector<Program>& programs, Checks checks) {
  const size_t calls = count_npu_calls(package.graph);
  if (calls != programs.size())
    bad_input("it has {} programs, and the file {} NPU calls", programs.size(), calls);
  auto next = programs.begin();
  change_each_graph(package.graph, [&](Graph& graph) {
    for (Node& call : graph.nodes) {
      if (!call.as<ops::Delegate>()) continue;
      RegionSizes sizes = region_sizes(graph, call);
      sizes[region::kLocal] = package.target.npu->local_memory.bytes();
      verify(*next, sizes);
      encode_call(graph, call, *next++, package.target);
    }
    drop_unused_values(graph);
  });
  check_calls(package.graph, package.target, checks);
  return package;
}

/// Gives the package of `built`, with `edited` as the main plan of its shape. If the programs have
/// changed, nothing is known of that plan's accuracy.
Bytes with_main_plan(const Built& built, const Package& edited) {
  std::vector<Variant> variants;
  for (size_t index = 0; index < built.bundle->size(); ++index)
    variants.push_back(built.bundle->variant(index));
  std::vector<Plan>& plans = variants[built.variant].plans;
  if (write_package(edited) != write_package(built.package())) {
    for (Plan& plan : plans) plan.is_exact = &plan == plans.data();
    plans[0].sqnr_db.reset();
  }
  plans[0].graph = edited.graph;
  return Bundle(edited.target, std::move(variants)).to_bytes();
}

}  // namespace

Report disassemble(const std::string& path, const std::string& output_path,
                   const Options& options) {
  const api::UserCall call(api::Verb::Disassemble, options);
  const Built built = api::compile(api::load(path, options), {.may_use_random_inputs = true});
  const std::vector<Program> programs = built.naming_file([&] {
    if (!built.package().has_npu_calls())
      bad_input("nothing in it runs on an NPU; give a compiled file, or --target");
    // A faulty program is the one that people most want to read.
    return decode_calls(built.package(), Checks::BoundsOnly);
  });
  if (!output_path.empty()) {
    const std::string text = to_text(programs);
    write_files({{output_path, {text.begin(), text.end()}}}, {path});
  }
  return report::programs_report(programs, output_path);
}

Report assemble(const std::string& path, const std::string& assembly_path,
                const std::string& output_path, const Options& options) {
  const api::UserCall call(api::Verb::Assemble, options);
  const Built built = api::compile(api::load(path, options), {.may_use_random_inputs = true});
  built.naming_file([&] {
    if (!built.came_compiled || !built.package().target.npu)
      bad_input("it is not compiled for an NPU; give the file that was disassembled");
  });
  if (!built.bundle && !has_board_file(built.package().target))
    bad_input("this runtime has no model file; give the package, or leave the runtime out");
  const Bytes text = read_file(assembly_path);
  std::vector<Program> programs;
  const Package package =
      in_context([&] { return printable(assembly_path); },
                 [&] {
                   return with_programs(built.package(), programs = parse_programs(as_text(text)),
                                        built.checks());
                 });
  write_files({{output_path, built.bundle ? with_main_plan(built, package)
                                          : package.target.deployment->write_model(package.graph)}},
              {path, assembly_path});
  return report::programs_report(programs, output_path);
}

}  // namespace tensorglass
