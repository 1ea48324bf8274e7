#include "api/building/contract.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "compiler/memory/constant_pool.hpp"
#include "qualify/contract.hpp"

namespace tg::api {
namespace {

using namespace qualify;

std::vector<ContractRow> rows_of(const compiler::Compiled& compiled) {
  using namespace profile;
  const Profile profile("", compiled.package, Checks::BoundsOnly, Branches::Both);
  return contract_rows(profile, find_tensors(profile));
}

/// --sram is a cap of its own, and stands for the SRAM's size only if the headroom has no address.
std::optional<int64_t> cap_of(const Contract& contract, const Target& target,
                              const compiler::Options& options) {
  if (!options.sram_bytes) return contract.sram_cap(target.sram().size_bytes);
  if (contract.headroom && contract.headroom->start != INT64_MAX)
    return std::min(*options.sram_bytes, contract.headroom->start);
  return contract.sram_cap(options.sram_bytes);
}

compiler::Compiled compile_to_contract(const Graph& model, const Target& target,
                                       compiler::Options options, compiler::ConstantPool& constants,
                                       const Contract& contract, const std::string& path,
                                       std::vector<std::string>& warnings) {
  constexpr size_t kMostNamed = 8;
  const std::optional<int64_t> cap = in_context([&] { return printable(path); },
                                                [&] { return cap_of(contract, target, options); });
  const compiler::ConstantPool before = constants;
  compiler::Compiled compiled = compiler::compile(model, target, options, constants);
  std::vector<ContractRow> rows = rows_of(compiled);
  if (compiled.figures.sram_bytes > cap.value_or(INT64_MAX) ||
      !broken_pins(contract, rows).empty()) {
    constants = before;
    options.sram_bytes = cap;
    options.tensors = contract.pins();
    compiled = in_context([&] { return "within the headroom and layouts of " + printable(path); },
                          [&] { return compiler::compile(model, target, options, constants); });
    rows = rows_of(compiled);
  }
  if (std::vector<std::string> broken = broken_pins(contract, rows); !broken.empty()) {
    const std::string count = count_text(std::ssize(broken), "pin");
    broken.resize(std::min(broken.size(), kMostNamed));
    fault("{} of {} cannot be kept: {}. Empty those cells, or allow more banks", count,
          printable(path), join(broken, "; "));
  }
  if (const std::vector<std::string> idle = idle_pins(contract, rows); !idle.empty()) {
    warnings.push_back(fmt::format("{} pins {} that this build does not have, such as {}",
                                   printable(path), count_text(std::ssize(idle), "tensor"),
                                   quote(idle[0])));
  }
  return compiled;
}

}  // namespace

pipeline::CompileOptions::Planner contract_planner(const std::string& path) {
  if (path.empty()) return {};
  return [contract = read_contract(path), path](
             const Graph& model, const Target& target, compiler::Options options,
             compiler::ConstantPool& constants, std::vector<std::string>& warnings) {
    return compile_to_contract(model, target, std::move(options), constants, contract, path,
                               warnings);
  };
}

}  // namespace tg::api
