#include "npu/program/layer_table.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/scanner.hpp"

namespace tg {
namespace {

constexpr int64_t kLayerTableVersion = 1;

}  // namespace

std::string LayerTable::write(const Program& program) {
  std::string table = fmt::format("layers {}\n", kLayerTableVersion);
  const std::vector<Instruction>& instructions = program.instructions;
  std::unordered_map<std::string_view, size_t> numbers;
  for (size_t start = 0, end = 0; start < instructions.size(); start = end) {
    const int layer = instructions[start].layer;
    while (end < instructions.size() && instructions[end].layer == layer) ++end;
    table += std::to_string(end - start);
    if (layer != Instruction::kNoLayer) {
      const auto [entry, is_new] = numbers.emplace(program.layers[layer], numbers.size());
      table += is_new ? " " + string_literal(entry->first) : fmt::format(" as {}", entry->second);
    }
    table += '\n';
  }
  return table;
}

LayerTable::LayerTable(std::string_view text) {
  std::unordered_map<std::string, int> known;
  const auto read_line = [&](Scanner& scanner) {
    if (scanner.accept("layers")) {
      if (scanner.integer() != kLayerTableVersion) bad_input("it is from a newer release");
      return;
    }
    const int64_t count = scanner.integer();
    if (count < 0 || count > INT32_MAX) bad_input("a layer has {} instructions", count);
    run_ends_.push_back(count + (run_ends_.empty() ? 0 : run_ends_.back()));
    run_layers_.push_back(Instruction::kNoLayer);
    if (scanner.at_end()) return;
    if (scanner.accept("as")) {
      const int64_t number = scanner.integer();
      if (number < 0 || number >= std::ssize(names_)) bad_input("there is no name {} yet", number);
      run_layers_.back() = static_cast<int>(number);
      return;
    }
    const auto [entry, is_new] = known.emplace(scanner.string(), static_cast<int>(known.size()));
    if (is_new) names_.push_back(entry->first);
    run_layers_.back() = entry->second;
  };
  in_context([] { return "its layer table"; }, [&] { for_each_statement(text, read_line); });
}

int LayerTable::layer_of(size_t instruction) const {
  const auto run =
      std::upper_bound(run_ends_.begin(), run_ends_.end(), static_cast<int64_t>(instruction));
  return run == run_ends_.end() ? Instruction::kNoLayer : run_layers_[run - run_ends_.begin()];
}

}  // namespace tg
