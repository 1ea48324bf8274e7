#include "profile/layers.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.hpp"
#include "graph/ops/unary.hpp"

namespace tg::profile {
namespace {

constexpr int kUnassigned = -1;
/// How far back the rest of an operation, or the transfer that feeds a kernel, is looked for.
constexpr size_t kLookBack = 32;

/// Whether the instruction moves elements and changes none.
bool is_copy(const Instruction& instruction) {
  const auto* matrix = instruction.as<Matrix>();
  if (!matrix || matrix->has_weights() || matrix->sums_channels() || matrix->resizes() ||
      !matrix->chain.empty() || !matrix->channel_scales.empty())
    return false;
  const OutputStage& stage = matrix->stage;
  const DType type = matrix->output.type;
  return matrix->y.taps * matrix->x.taps == 1 && matrix->upscale == Matrix::Upscale::None &&
         matrix->input.type == type && matrix->input.zero_point == matrix->output.zero_point &&
         stage.function == OutputStage::Function::None && stage.scale.shift < 62 &&
         stage.scale.multiplier == int64_t{1} << stage.scale.shift && !stage.clamps(type);
}

std::string own_operation(const Instruction& kernel) {
  const auto* matrix = kernel.as<Matrix>();
  const bool has_table = kernel.kernel()->stage.function == OutputStage::Function::Table;
  if (const auto* vector = kernel.as<Vector>(); vector && vector->kind == Vector::Kind::Function)
    return ops::kUnaryKinds[vector->function];
  if (!matrix || matrix->resizes() || (matrix->sums_channels() && !matrix->has_weights()))
    return std::string(mnemonic(kernel));
  if (!matrix->has_weights() && matrix->y.taps * matrix->x.taps == 1) {
    if (matrix->upscale != Matrix::Upscale::None) return "upscale";
    if (matrix->output.order != Order::Hwc)
      return matrix->output.order < Order::ReversedH ? "transpose" : "reverse";
    return has_table ? "table" : "rescale";
  }
  return fmt::format("{} {}x{}", mnemonic(kernel), matrix->y.taps, matrix->x.taps);
}

std::string operation(const Instruction& kernel) {
  std::string name = own_operation(kernel);
  for (const Link& link : kernel.kernel()->chain)
    name += fmt::format(" + {}", mnemonic({Vector{{}, link}}));
  return name;
}

bool same_storage(const FeatureMap& a, const FeatureMap& b) {
  return a.region == b.region && a.type == b.type && a.layout == b.layout &&
         a.zero_point == b.zero_point && a.stride_y == b.stride_y && a.stride_x == b.stride_x &&
         a.shape.width == b.shape.width;
}

bool same_operation(const Instruction& a, const Instruction& b) {
  const auto inputs = input_maps(a);
  const auto others = input_maps(b);
  return same_storage(a.kernel()->output, b.kernel()->output) &&
         a.kernel()->stage.scale == b.kernel()->stage.scale &&
         std::equal(inputs.begin(), inputs.end(), others.begin(), others.end(),
                    [](auto* one, auto* other) { return same_storage(*one, *other); }) &&
         operation(a) == operation(b);
}

bool reads(const Instruction& instruction, const ByteRange& range) {
  const std::vector<ByteRange> ranges = read_ranges(instruction);
  return std::any_of(ranges.begin(), ranges.end(),
                     [&](const ByteRange& one) { return one.overlaps(range); });
}

/// The kernels of one row.
struct Group {
  const Instruction* first = nullptr;
  const Instruction* last = nullptr;
  int64_t number = 0;
  Extent output;  ///< The output of all its stripes and slices together.
  bool is_one_operation = true;
  int64_t kernels = 0;
  std::set<std::string> operations;
  int64_t slice_channels = 0;  ///< The channels of the current stripe, so far.
};

class Grouper {
 public:
  explicit Grouper(const Program& program)
      : program_(program), group_of_(program.instructions.size(), kUnassigned) {
    for (size_t index = 0; index < group_of_.size(); ++index) add(index);
    // What is left goes with the kernel that it leads up to.
    if (groups_.empty() && !group_of_.empty()) groups_.emplace_back();
    int next = static_cast<int>(groups_.size()) - 1;
    for (size_t index = group_of_.size(); index-- > 0;) {
      const Instruction& instruction = program.instructions[index];
      if (instruction.kernel()) next = group_of_[index];
      if (group_of_[index] != kUnassigned) continue;
      const auto named = by_name_.find({instruction.layer, false});
      group_of_[index] = named == by_name_.end() ? next : named->second;
    }
  }

  const std::vector<Group>& groups() const { return groups_; }
  const std::vector<int>& group_of() const { return group_of_; }

 private:
  void add(size_t index) {
    const Instruction& instruction = program_.instructions[index];
    if (instruction.as<Transfer>()) {
      transfers_.push_back(index);
      if (transfers_.size() > kLookBack) transfers_.erase(transfers_.begin());
    }
    if (!instruction.kernel()) return;
    const auto fresh = static_cast<int>(groups_.size());
    const int found =
        instruction.layer == Instruction::kNoLayer
            ? recognise(instruction)
            : by_name_.try_emplace({instruction.layer, is_copy(instruction)}, fresh).first->second;
    if (found == fresh) groups_.push_back({&instruction, nullptr, static_cast<int64_t>(index)});
    join(instruction, groups_[found]);
    group_of_[index] = last_group_ = found;
    for (const size_t transfer : transfers_) {
      if (group_of_[transfer] == kUnassigned && reads(instruction, transfer_at(transfer).to))
        group_of_[transfer] = found;
    }
  }

  const Transfer& transfer_at(size_t index) const {
    return *program_.instructions[index].as<Transfer>();
  }

  static bool is_next_slice(const Instruction& kernel, const Instruction& last) {
    const FeatureMap& before = last.kernel()->output;
    const FeatureMap& output = kernel.kernel()->output;
    return same_operation(kernel, last) && output.shape.height == before.shape.height &&
           output.base[0] == before.base[0] + before.channel_offset(before.shape.channels) &&
           output.base[0] - before.base[0] < std::max<int64_t>(before.stride_y, 1);
  }

  static bool is_next_stripe(const Instruction& kernel, const Group& group) {
    if (!group.last || !same_operation(kernel, *group.last)) return false;
    const FeatureMap& before = group.last->kernel()->output;
    const FeatureMap& output = kernel.kernel()->output;
    if (before.shape.pixels() == 1 || output.shape.channels != before.shape.channels ||
        reads(kernel, before.tile_ranges()[0]))
      return false;
    if (output.base[0] == before.pixel_offset(before.shape.height - 1, 0) + before.stride_y)
      return true;
    // A rolling buffer starts again at its top, while the input goes on.
    const auto inputs = input_maps(kernel);
    return output.base[0] == group.first->kernel()->output.base[0] && !inputs.empty() &&
           inputs[0]->base[0] != input_maps(*group.last)[0]->base[0];
  }

  /// Where a kernel's weights lie before any transfer, which all stripes of a layer share.
  std::optional<std::pair<int, int64_t>> weight_source(const Instruction& kernel) const {
    const auto* matrix = kernel.as<Matrix>();
    if (!matrix || matrix->channel_scales.empty()) return std::nullopt;
    const ByteRange& scales = matrix->channel_scales[0];
    for (auto index = transfers_.rbegin(); index != transfers_.rend(); ++index) {
      const auto& [from, to, runs] = transfer_at(*index);
      if (to.overlaps(scales)) return {{from.region, from.offset + scales.offset - to.offset}};
    }
    return {{scales.region, scales.offset}};
  }

  int recognise(const Instruction& kernel) {
    const auto fresh = static_cast<int>(groups_.size());
    int found = fresh;
    if (last_group_ != kUnassigned && is_next_slice(kernel, *groups_[last_group_].last))
      found = last_group_;
    if (const auto source = weight_source(kernel)) {
      int& known = by_weights_.try_emplace(*source, found).first->second;
      if (known != fresh && !same_operation(kernel, *groups_[known].last)) known = found;
      return known;
    }
    for (int i = fresh - 1; found == fresh && i >= 0 && fresh - i <= int{kLookBack}; --i) {
      if (is_next_stripe(kernel, groups_[i])) found = i;
    }
    return found;
  }

  static void join(const Instruction& kernel, Group& group) {
    const Extent& shape = kernel.kernel()->output.shape;
    if (group.last && !same_operation(kernel, *group.last)) group.is_one_operation = false;
    if (!group.last || !is_next_slice(kernel, *group.last)) {
      group.output.height += shape.height;
      group.slice_channels = 0;
    }
    group.slice_channels += shape.channels;
    group.output.width = shape.width;
    group.output.channels = std::max(group.output.channels, group.slice_channels);
    group.operations.insert(operation(kernel));
    group.last = &kernel;
    ++group.kernels;
  }

  const Program& program_;
  std::vector<int> group_of_;
  std::vector<Group> groups_;
  int last_group_ = kUnassigned;
  std::vector<size_t> transfers_;                ///< The most recent transfers.
  std::map<std::pair<int, bool>, int> by_name_;  ///< A layer's copies have a row of their own.
  std::map<std::pair<int, int64_t>, int> by_weights_;
};

Layer layer_of(const Group& group, const Program& program, int64_t first) {
  Layer layer{.name = fmt::format("#{}", first + group.number), .op = "transfer"};
  if (!group.first) return layer;
  if (group.first->layer != Instruction::kNoLayer) layer.name = program.layers[group.first->layer];
  layer.is_layout_copy = is_copy(*group.first);
  layer.op = layer.is_layout_copy           ? "layout copy"
             : group.operations.size() == 1 ? *group.operations.begin()
                                            : fmt::format("{} kernels", group.kernels);
  const Extent& shape = group.is_one_operation ? group.output : group.last->kernel()->output.shape;
  layer.output = fmt::format("{}x{}x{}", shape.height, shape.width, shape.channels);
  return layer;
}

}  // namespace

std::vector<int> add_layers(const Program& program, int64_t first, std::vector<Layer>& layers) {
  const Grouper grouper(program);
  std::vector<int> indices = grouper.group_of();
  for (int& index : indices) index += static_cast<int>(layers.size());
  for (const Group& group : grouper.groups()) layers.push_back(layer_of(group, program, first));
  return indices;
}

}  // namespace tg::profile
