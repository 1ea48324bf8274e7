#include "npu/sim/strict.hpp"

#include <bit>
#include <map>
#include <set>

#include "base/error.hpp"

namespace tg::sim {
namespace {

/// Follows constants through transfers, so that staged weights can be decoded without running.
class ConstantTracker {
 public:
  ConstantTracker(ByteSpan constants, ByteSpan fast_constants)
      : copies_{{{region::kConstants, 0}, constants}} {
    if (!fast_constants.empty()) copies_[{region::kFastConstants, 0}] = fast_constants;
  }

  /// Nothing unless all of `range` is the constants, or came from them in one transfer.
  std::optional<ByteSpan> contents(const ByteRange& range) const {
    auto copy = copies_.upper_bound({range.region, range.offset});
    if (copy == copies_.begin() || (--copy)->first.first != range.region) return std::nullopt;
    const int64_t skipped = range.offset - copy->first.second;
    if (skipped + range.size > std::ssize(copy->second)) return std::nullopt;
    return copy->second.subspan(skipped, range.size);
  }

  void follow(const Transfer& transfer) {
    const std::optional<ByteSpan> source = contents(transfer.from);
    forget(transfer.to);
    if (source && transfer.is_plain()) copies_[{transfer.to.region, transfer.to.offset}] = *source;
  }

  void forget(const ByteRange& to) {
    auto copy = copies_.lower_bound({to.region, to.end()});
    while (copy != copies_.begin()) {
      const auto& [address, bytes] = *std::prev(copy);
      if (!to.overlaps({address.first, address.second, std::ssize(bytes)})) break;
      copies_.erase(std::prev(copy));
    }
  }

 private:
  std::map<std::pair<int, int64_t>, ByteSpan> copies_;  ///< By region and offset; none overlap.
};

/// Decodes each distinct use of a weight stream. The simulator meets those that cannot be traced.
class WeightChecker {
 public:
  WeightChecker(const InstructionSet& isa, ConstantTracker tracker)
      : isa_(isa), tracker_(std::move(tracker)) {}

  void visit(const Instruction& instruction) {
    if (const auto* transfer = instruction.as<Transfer>()) tracker_.follow(*transfer);
    if (const auto* matrix = instruction.as<Matrix>(); matrix && !matrix->channel_scales.empty())
      check(*matrix);
    if (writes_output(instruction)) {
      for (const ByteRange& range : instruction.kernel()->output.tile_ranges())
        tracker_.forget(range);
    }
  }

 private:
  void check(const Matrix& matrix) {
    std::vector<int64_t> use{matrix.output.shape.channels, matrix.input.shape.channels,
                             matrix.blocking.block.channels, isa_.padded_weight_count(matrix)};
    std::vector<ByteSpan> streams;
    for (const auto* ranges : {&matrix.weights, &matrix.channel_scales}) {
      for (const ByteRange& range : *ranges) {
        const std::optional<ByteSpan> stream =
            range.size == 0 ? ByteSpan() : tracker_.contents(range);
        if (!stream) return;
        streams.push_back(*stream);
        use.insert(use.end(), {std::bit_cast<intptr_t>(stream->data()), range.size});
      }
    }
    const size_t count = matrix.weights.size();
    if (seen_.insert(use).second)
      isa_.decode_weights(matrix, std::span(streams).first(count),
                          std::span(streams).subspan(count));
  }

  const InstructionSet& isa_;
  ConstantTracker tracker_;
  std::set<std::vector<int64_t>> seen_;
};

}  // namespace

void check_strictly(const Program& program, const Npu& npu, ByteSpan constants,
                    const Obligations& obligations, ByteSet& defined, ByteSpan fast_constants) {
  const std::unique_ptr<InstructionSet> isa = make_instruction_set(npu);
  const auto for_each_instruction = [&](const auto& check) {
    for (size_t index = 0; index < program.instructions.size(); ++index) {
      in_context([&] { return program.describe(index); },
                 [&] { check(program.instructions[index]); });
    }
  };
  for_each_instruction([&](const Instruction& instruction) { isa->check(instruction); });
  check_hazards(program, obligations, defined);
  WeightChecker weights(*isa, {constants, fast_constants});
  for_each_instruction([&](const Instruction& instruction) { weights.visit(instruction); });
}

}  // namespace tg::sim
