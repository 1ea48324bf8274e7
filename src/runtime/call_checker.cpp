#include "runtime/call_checker.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/scratch.hpp"
#include "npu/instruction_set.hpp"
#include "npu/sim/strict.hpp"

namespace tg {
namespace {

constexpr int64_t kRegionAlignment = 16;
constexpr int kFirstTensorRegion = region::kFastScratch + 1;

/// Whether `map` steps through pixels as a dense tensor of this type does.
bool is_view_of(const FeatureMap& map, const TensorType& type) {
  if (type.rank() == 0 || map.layout != Layout::Linear) return false;
  const int64_t pixel = type.shape.back() * byte_width(type.dtype);
  const int64_t row = pixel * (type.rank() > 1 ? type.shape.end()[-2] : 1);
  return (map.shape.width == 1 || map.stride_x == pixel) &&
         (map.shape.height == 1 || map.stride_y == row);
}

/// The bytes of a tensor that a program gives their final contents. A stream does not say which
/// writes are the tensor's and which are temporaries that lay there before. It is all of the tensor
/// if views of it cover it, and else what is written as plain pixels and not read afterwards.
ByteSet final_bytes(const Program& program, const ByteRange& tensor, const TensorType& type) {
  const auto runs_of = [&](const FeatureMap& map) {
    std::vector<ByteRange> runs;
    if (ByteSet(map.tile_ranges()).first_inside(tensor)) append_runs(map, runs);
    return runs;
  };
  ByteSet viewed;
  ByteSet unread;
  for (const Instruction& instruction : program.instructions) {
    if (const auto* transfer = instruction.as<Transfer>()) {
      unread.erase(transfer->from);
      viewed.erase(transfer->to);
      // Weights and tables come from the constants.
      program.is_constant(transfer->from.region) ? unread.erase(transfer->to)
                                                 : unread.insert(transfer->to);
    } else if (const Kernel* kernel = instruction.kernel()) {
      for (const FeatureMap* map : input_maps(instruction)) {
        for (const ByteRange& run : runs_of(*map)) unread.erase(run);
      }
      if (!writes_output(instruction)) continue;
      const bool is_view = is_view_of(kernel->output.stored(), type);
      for (const ByteRange& run : runs_of(kernel->output)) {
        is_view ? viewed.insert(run) : viewed.erase(run);
        kernel->output.layout == Layout::Linear ? unread.insert(run) : unread.erase(run);
      }
    }
  }
  return viewed.first_outside(tensor) ? unread : viewed;
}

std::vector<ByteRange> stretches_within(const ByteSet& set, ByteRange rest) {
  std::vector<ByteRange> stretches;
  while (const std::optional<ByteRange> one = set.first_inside(rest)) {
    stretches.push_back(*one);
    rest = {rest.region, one->end(), rest.end() - one->end()};
  }
  return stretches;
}

}  // namespace

void CallChecker::check(int position, const Program& program, const Target& target) {
  const Node& call = graph_.nodes[position];
  const Npu& npu = target.npu.value();
  if (const auto why = npu.backend->obstacle(target)) fault("{}", *why);
  make_instruction_set(npu)->check_stream(
      *graph_.values[call.inputs[ops::Delegate::kProgram]].data);
  std::vector<ValueId> regions(call.inputs.begin() + ops::npu_operand::kConstants,
                               call.inputs.end());
  regions.insert(regions.end(), call.outputs.begin(), call.outputs.end());
  regions.resize(std::min<size_t>(regions.size(),
                                  is_isolated_call(call) ? kFirstTensorRegion : region::kBindable));
  for (const ValueId id : regions) {
    const Value& value = graph_.values[id];
    // The driver replaces the fast scratch by its own fast memory.
    const bool is_fast = id == npu_input(call, ops::npu_operand::kFastScratch);
    const bool needs_fast_memory = is_fast && is_isolated_call(call) && value.type.bytes() > 0;
    if ((is_fast && target.fast_scratch) ||
        (!needs_fast_memory && value.arena_offset.value_or(0) % kRegionAlignment == 0))
      continue;
    if (is_fast)
      fault(
          "it was compiled for a dedicated fast memory, which target {} lacks; compile the model "
          "for this target",
          quote(target.name));
    fault(
        "{} lies at offset {} of the arena, and the driver refuses a region that is not aligned to "
        "{} bytes",
        quote(value.name), *value.arena_offset, kRegionAlignment);
  }
  const Value& constants = graph_.values[regions[region::kConstants]];
  if (!constants.is_constant() && constants.type.bytes() > 0)
    bad_input("its weights are not a constant");
  arena_ = regions[region::kArena];
  define_inputs(position, regions);
  Obligations owed = obligations(position, regions, program);
  follow_parts(position, program, owed);
  const Value* fast = fast_constants_of(graph_, call);
  sim::check_strictly(program, npu, constants.data ? ByteSpan(*constants.data) : ByteSpan(), owed,
                      defined_, fast ? *fast->data : ByteSpan());
}

/// Whether another call comes after `position`, and nothing reads the value before that call.
bool CallChecker::may_be_continued(ValueId id, int position) const {
  if (is_isolated_call(graph_.nodes[position])) return false;
  const std::vector<int>& readers = uses_.readers[id];
  const int last = readers.empty() ? static_cast<int>(graph_.nodes.size()) - 1 : readers.front();
  for (int later = position + 1; later <= last; ++later) {
    if (graph_.nodes[later].as<ops::Delegate>()) return true;
  }
  return false;
}

/// An unfinished output keeps its final bytes, and is owed whole by the last call that can write
/// it.
void CallChecker::follow_parts(int position, const Program& program, Obligations& obligations) {
  for (const ValueId id : graph_.nodes[position].outputs) {
    const std::optional<ByteRange> range = in_arena(id);
    const auto is_it = [&](const NamedRange& result) { return result.range == range; };
    if (may_be_continued(id, position) && std::erase_if(obligations.results, is_it) > 0)
      unfinished_[id];
  }
  for (auto entry = unfinished_.begin(); entry != unfinished_.end();) {
    auto& [id, done] = *entry;
    const Value& value = graph_.values[id];
    // Calls share one arena, unless the file is damaged.
    const ByteRange range = in_arena(id).value_or(ByteRange());
    for (const ByteRange& part : stretches_within(done, range))
      obligations.preserved.push_back({value.name, part});
    for (const ByteRange& part : stretches_within(final_bytes(program, range, value.type), range))
      done.insert(part);
    if (done.first_outside(range) && may_be_continued(id, position)) {
      ++entry;
    } else {
      obligations.results.push_back({value.name, range});
      entry = unfinished_.erase(entry);
    }
  }
}

std::optional<ByteRange> CallChecker::in_arena(ValueId id) const {
  const Value& value = graph_.values[id];
  const std::optional<int64_t> base = graph_.values[arena_].arena_offset;
  if (!base || !value.arena_offset || value.is_constant()) return std::nullopt;
  return ByteRange{region::kArena, *value.arena_offset - *base, value.type.bytes()};
}

/// Whether the caller or an operator has written the whole value. Neither of them writes scratch
/// memory.
bool CallChecker::is_made_before(ValueId id, int position) const {
  if (unfinished_.contains(id)) return false;
  const int producer = uses_.producer[id];
  if (producer == Uses::kNoProducer) return !uses_.readers[id].empty() || uses_.is_output[id];
  const auto* scratch = graph_.nodes[producer].as<ops::Scratch>();
  return producer < position && (!scratch || scratch->is_state);
}

void CallChecker::define_inputs(int position, const std::vector<ValueId>& regions) {
  // Only the arena and the fast scratch are the same memory from one call to the next.
  for (int number = 0; number <= region::kLocal; ++number) {
    if (number == region::kArena || number == region::kFastScratch) continue;
    defined_.erase({number, 0, kMaxTensorBytes});
    if (number < std::ssize(regions) && uses_.producer[regions[number]] < position) {
      defined_.insert({number, 0, graph_.type(regions[number]).bytes()});
    }
  }
  const Node& call = graph_.nodes[position];
  const bool is_isolated = is_isolated_call(call);
  for (const int number : {region::kArena, region::kFastScratch}) {
    if (is_isolated) defined_.erase({number, 0, kMaxTensorBytes});
  }
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    if (is_isolated && std::ranges::count(call.inputs, id) == 0) continue;
    if (const auto range = in_arena(id); range && is_made_before(id, position))
      defined_.insert(*range);
  }
}

Obligations CallChecker::obligations(int position, const std::vector<ValueId>& regions,
                                     const Program& program) const {
  std::array<bool, region::kLocal + 1> is_written{};
  for (const Instruction& instruction : program.instructions) {
    for (const ByteRange& range : write_ranges(instruction)) is_written[range.region] = true;
  }
  Obligations found;
  for (const ValueId id : graph_.nodes[position].outputs) {
    // What nothing reads may be a part that a later call completes.
    if (uses_.readers[id].empty() && !uses_.is_output[id]) continue;
    // A stream reaches a tensor through the arena, or else through the tensor's own region.
    std::optional<ByteRange> range = in_arena(id);
    for (int number = kFirstTensorRegion; number < std::ssize(regions); ++number) {
      if (regions[number] == id && (!range || is_written[number]))
        range = {number, 0, graph_.type(id).bytes()};
    }
    if (range) found.results.push_back({graph_.values[id].name, *range});
  }
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    const std::optional<ByteRange> range = in_arena(id);
    if (!range || !is_made_before(id, position)) continue;
    const int producer = uses_.producer[id];
    const bool is_state =
        producer != Uses::kNoProducer && graph_.nodes[producer].as<ops::Scratch>();
    const bool is_read_later =
        uses_.is_output[id] || (!uses_.readers[id].empty() && uses_.readers[id].back() > position);
    if (is_read_later && !is_state) found.preserved.push_back({graph_.values[id].name, *range});
  }
  return found;
}

}  // namespace tg
