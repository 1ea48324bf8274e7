#include "backends/ethos_u/precedent.hpp"

#include <algorithm>

#include "npu/program/byte_set.hpp"
#include "npu/program/hazards.hpp"

namespace tg::ethos_u {
namespace {

bool writes_over_its_input(const Instruction& kernel) {
  const FeatureMap& output = kernel.kernel()->output;
  const ByteSet spanned(output.tile_ranges());
  return std::ranges::any_of(input_maps(kernel), [&](const FeatureMap* input) {
    if (!spanned.first_shared(input->tile_ranges())) return false;
    if (input->base[0] == output.base[0] && is_one_to_one(kernel, *input)) return false;
    std::vector<ByteRange> written;
    std::vector<ByteRange> read;
    append_runs(output, written);
    append_runs(*input, read);
    return ByteSet(written).first_shared(read).has_value();
  });
}

/// Knows which bytes are constants, or copies that transfers have made of them.
class ConstantBytes {
 public:
  explicit ConstantBytes(const Program& program) : program_(program) {}

  bool hold(const ByteRange& range) const {
    return range.size == 0 || program_.is_constant(range.region) || !copies_.first_outside(range);
  }

  void follow(const Instruction& instruction) {
    const auto* transfer = instruction.as<Transfer>();
    if (transfer && hold(transfer->from)) return copies_.insert(transfer->to);
    for (const ByteRange& range : write_ranges(instruction)) copies_.erase(range);
  }

 private:
  const Program& program_;
  ByteSet copies_;
};

}  // namespace

std::vector<Unproven> find_unproven(const Program& program, const Precedent& precedent) {
  Unproven made{"weights_made_at_run_time",
                "A convolution reads weights that the NPU encodes while it runs"};
  Unproven shifted{"overwrites_own_input",
                   "A kernel writes over its own input, and not element for element"};
  Unproven order{"depth_first_on_few_channels",
                 "A convolution of few input channels goes depth first"};
  Unproven types{"unusual_types",
                 "A kernel has input and output types that Vela pairs in no ordinary model"};
  ConstantBytes constants(program);
  bool does_work = false;
  for (size_t index = 0; index < program.instructions.size(); ++index) {
    const Instruction& instruction = program.instructions[index];
    does_work |= instruction.kernel() || instruction.as<Transfer>();
    if (const auto* matrix = instruction.as<Matrix>()) {
      if (!std::ranges::all_of(matrix->weights, [&](auto& one) { return constants.hold(one); }))
        made.instructions.push_back(index);
      if (precedent.needs_taps_first(*matrix) && matrix->traversal != Matrix::Traversal::TapsFirst)
        order.instructions.push_back(index);
    }
    if (writes_output(instruction)) {
      if (writes_over_its_input(instruction)) shifted.instructions.push_back(index);
      if (!precedent.has_usual_types(instruction)) types.instructions.push_back(index);
    }
    constants.follow(instruction);
  }
  if (!does_work) return {{"empty_stream", "A stream has no kernel and no transfer"}};
  std::vector<Unproven> found{made, shifted, order, types};
  std::erase_if(found, [](const Unproven& one) { return one.instructions.empty(); });
  return found;
}

}  // namespace tg::ethos_u
