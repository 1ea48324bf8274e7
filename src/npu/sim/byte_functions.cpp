#include "npu/sim/byte_functions.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tg::sim {
namespace {

constexpr int64_t kValues = 256;
constexpr int64_t kLeastElements = 2048;
constexpr size_t kMostTables = 256;

/// The kernel as an elementwise one over all values, without what does not affect its results.
std::optional<Vector> over_all_values(const Instruction& instruction) {
  const Kernel& kernel = *instruction.kernel();
  Vector all;
  if (const auto* copy = instruction.as<Matrix>()) {
    if (copy->kind != Matrix::Kind::Sum || copy->y != KernelAxis{} || copy->x != KernelAxis{} ||
        copy->shares_accumulators() || !copy->channel_scales.empty())
      return std::nullopt;
    all.operands = {{copy->input}, {.constant = 0}};
  } else {
    all = *instruction.as<Vector>();
    if (all.is_real() || all.kind == Vector::Kind::Quotient) return std::nullopt;
  }
  const int64_t variables =
      std::ranges::count_if(all.operands, [](const Vector::Operand& one) { return !one.constant; });
  if (variables == 0 || byte_width(output_range(kernel).type) != 1) return std::nullopt;
  static_cast<Kernel&>(all) = {unplaced(kernel.output), kernel.stage};
  all.output.shape = {1, variables == 2 ? kValues : 1, kValues};
  all.stage.table = {};
  bool is_first = true;
  for (Vector::Operand& operand : all.operands) {
    if (operand.constant) continue;
    const bool is_broadcast =
        instruction.as<Vector>() && !operand.member && operand.map.shape != kernel.output.shape;
    if (byte_width(operand.map.type) != 1 || is_broadcast) return std::nullopt;
    operand.map = unplaced(operand.map);
    operand.map.shape =
        std::exchange(is_first, false) ? Extent{1, 1, kValues} : Extent{1, kValues, 1};
    operand.member.reset();
  }
  return all;
}

Bytes tabulate(const Vector& all) {
  Bytes values(kValues);
  std::iota(values.begin(), values.end(), 0);
  std::array<Numbers, 2> operands;
  for (size_t i = 0; i < all.operands.size(); ++i) {
    const Vector::Operand& operand = all.operands[i];
    widen(values, operand.map.type, operand.map.zero_point, operands[i]);
    if (operand.constant) operands[i] = {int64_t{*operand.constant} - operand.map.zero_point};
  }
  Numbers results;
  elementwise(all, operands[0], operands[1], results);
  narrow(results, output_range(all).type, values);
  return values;
}

}  // namespace

const Bytes* ByteFunctions::table_for(const Instruction& kernel) {
  if (kernel.kernel()->output.shape.elements() < kLeastElements) return nullptr;
  const auto [entry, is_new] = by_kernel_.try_emplace(&kernel);
  const std::optional<Vector> all = is_new ? over_all_values(kernel) : std::nullopt;
  if (!all) return entry->second;
  const auto known = std::ranges::find(tables_, *all, &std::pair<Vector, Bytes>::first);
  if (known != tables_.end()) return entry->second = &known->second;
  if (tables_.size() == kMostTables) return nullptr;
  return entry->second = &tables_.emplace_back(*all, tabulate(*all)).second;
}

void look_up(ByteSpan table, ByteSpan first, ByteSpan second, Bytes& results) {
  results.resize(first.size());
  uint8_t* to = results.data();
  if (second.empty()) {
    for (size_t i = 0; i < first.size(); ++i) to[i] = table[first[i]];
  } else {
    for (size_t i = 0; i < first.size(); ++i) to[i] = table[first[i] | second[i] << 8];
  }
}

}  // namespace tg::sim
