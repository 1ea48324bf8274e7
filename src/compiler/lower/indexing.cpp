// Rows that are picked or replaced by a list of indices: by strided copies where the list is
// constant, or by a DMA that follows it.
#include <algorithm>

#include "compiler/lower/constraints.hpp"
#include "compiler/lower/operators.hpp"
#include "graph/ops/gather.hpp"

namespace tg::compiler {
namespace {

/// Evenly spaced outputs that come from evenly spaced inputs: one copy.
struct Run {
  int64_t first_output;
  int64_t output_step;
  int64_t first_input;
  int64_t input_step;
  int64_t count;
};

/// Runs that together cover `indices`, looking at every `period`th output.
std::vector<Run> runs_with_period(const Shape& indices, int64_t period) {
  std::vector<Run> runs;
  for (int64_t phase = 0; phase < period; ++phase) {
    for (int64_t at = phase; at < std::ssize(indices); at += runs.back().count * period) {
      Run& run = runs.emplace_back(Run{at, period, indices[at], 1, 1});
      for (int64_t next = at + period; next < std::ssize(indices); next += period) {
        const int64_t step = indices[next] - indices[next - period];
        if (step == 0 || (run.count > 1 && step != run.input_step)) break;
        run.input_step = step;
        ++run.count;
      }
    }
  }
  return runs;
}

std::vector<Run> fewest_runs(const Shape& indices) {
  std::vector<Run> best = runs_with_period(indices, 1);
  // Each phase takes a run, so a period of as many as the best so far cannot win.
  for (int64_t period = 2; period < std::min<int64_t>(std::ssize(best), 64); ++period) {
    if (std::vector<Run> runs = runs_with_period(indices, period); runs.size() < best.size())
      best = std::move(runs);
  }
  return best;
}

/// Copies each box that has a run along every axis from `axis` on. No runs stand for a whole axis.
void copy_runs(Emitter& e, const View& in, const std::vector<std::vector<Run>>& runs, size_t axis,
               const View& out) {
  if (axis == runs.size()) return e.copy(in, out);
  if (runs[axis].empty()) return copy_runs(e, in, runs, axis + 1, out);
  for (const Run& run : runs[axis]) {
    copy_runs(e, in.slice(axis, run.first_input, run.count, run.input_step), runs, axis + 1,
              out.slice(axis, run.first_output, run.count, run.output_step));
  }
}

/// Takes fewer kernels than copy_runs(), but copies everything once for each axis that has runs.
void copy_axis_by_axis(Emitter& e, View in, const std::vector<std::vector<Run>>& runs,
                       const View& out) {
  auto axes_left = std::ranges::count_if(runs, [](const auto& list) { return !list.empty(); });
  for (size_t axis = 0; axis < runs.size(); ++axis) {
    if (runs[axis].empty()) continue;
    Shape shape = in.shape;
    shape[axis] = out.shape[axis];
    const View next = --axes_left == 0 ? out : e.temporary(in.type, shape);
    std::vector<std::vector<Run>> own(axis + 1);
    own[axis] = runs[axis];
    copy_runs(e, in, own, 0, next);
    in = next;
  }
}

/// The node's constant indices into an axis of `extent`, counted from its start.
Shape constant_indices(const Emitter& e, int64_t extent) {
  Shape indices = e.graph.values[e.node.inputs[1]].constant().ints();
  for (int64_t& index : indices) index = ops::gathered_index(index, extent);
  return indices;
}

/// The node's indices as the DMA reads them: in int32, and counted from the start of the axis.
FeatureMap transfer_indices(Emitter& e, int64_t extent) {
  using enum Vector::Kind;
  const int64_t count = e.input_type(1).elements();
  if (e.graph.values[e.node.inputs[1]].is_constant())
    return e.constant(Tensor::from_ints({DType::I32, {1, count, 1}}, constant_indices(e, extent)))
        .map();
  // An index that is in range lies in the low word of an int64, and counts from the end if
  // negative.
  const int64_t words = byte_width(e.input_type(1).dtype) / 4;
  const View given = View::dense(e.input(1).buffer, DType::I32, 0, {count, words}).slice(1, 0, 1);
  const View signs = e.wide(ShiftRight, given, 31, Finish::scaled({}, Rounding::Floor));
  return e.wide(Sub, given, e.wide(Mul, signs, extent)).reshaped({1, count, 1}).map();
}

/// `in` and `out` are [outer, rows, inner], and `extent` is that of the rows that are indexed.
void transfer_rows(Emitter& e, Matrix::Kind kind, const View& in, const View& out, int64_t extent) {
  Matrix transfer;
  transfer.kind = kind;
  transfer.factor = transfer_indices(e, extent);
  for (int64_t index = 0; index < in.shape[0]; ++index) {
    transfer.input = in.slice(0, index, 1).map();
    transfer.output = out.slice(0, index, 1).map();
    e.emit(transfer, Finish::scaled({}));
  }
  e.method = "as an indexed transfer";
}

void look_up_indices(Emitter& e) {
  const Value& table = e.graph.values[e.node.inputs[0]];
  // Negative indices count from the end, but a kernel's table starts at the lowest index.
  Bytes entries = *table.data;
  std::ranges::rotate(entries, entries.begin() - lowest(table.type.dtype));
  e.copy(e.input(1).raw(), e.output().raw(),
         e.table(table.type.dtype, Tensor::from_bytes(table.type, std::move(entries))));
}

}  // namespace

void pick(Emitter& e, const View& in, const std::vector<Shape>& indices, const View& out) {
  constexpr size_t kMostBoxes = 36;
  e.method = "as strided copies";
  std::vector<std::vector<Run>> runs;
  size_t boxes = 1;
  int axes = 0;
  for (const Shape& list : indices) {
    if (runs.emplace_back(fewest_runs(list)).empty()) continue;
    boxes = std::min(boxes * runs.back().size(), kMostBoxes + 1);
    ++axes;
  }
  const auto at_once = [&] { copy_runs(e, in.raw(), runs, 0, out.raw()); };
  const auto in_steps = [&] { copy_axis_by_axis(e, in.raw(), runs, out.raw()); };
  if (axes < 2) return at_once();
  boxes <= kMostBoxes ? e.cheapest({in_steps, at_once}) : in_steps();
}

void lower_gather(Emitter& e) {
  if (is_table_lookup(e.graph, e.node)) return look_up_indices(e);
  const int64_t axis = e.node.as<ops::Gather>()->axis;
  const Shape& shape = e.input_type().shape;
  const int64_t outer = element_count({shape.begin(), shape.begin() + axis});
  const int64_t inner = element_count({shape.begin() + axis + 1, shape.end()});
  const int64_t count = e.input_type(1).elements();
  const auto by_copies = [&] {
    std::vector<Shape> indices(shape.size());
    indices[axis] = constant_indices(e, shape[axis]);
    Shape picked = shape;
    picked[axis] = count;
    const View out = e.output().reshaped(picked);
    const auto copy = [&] { pick(e, e.input(), indices, out); };
    axis + 1 == std::ssize(shape) ? pick_channels(e, e.input(), indices[axis], out, copy) : copy();
  };
  const auto by_transfers = [&] {
    transfer_rows(e, Matrix::Kind::Gather, e.input().reshaped({outer, shape[axis], inner}),
                  e.output().reshaped({outer, count, inner}), shape[axis]);
  };
  if (!e.graph.values[e.node.inputs[1]].is_constant()) return by_transfers();
  const bool may_transfer = e.lowerer.abilities.indexes_transfers &&
                            outer <= kMostIndexedTransfers && count <= kMostTransferIndices;
  may_transfer ? e.cheapest({by_copies, by_transfers}) : by_copies();
}

void lower_scatter(Emitter& e) {
  const int64_t extent = e.input_type().shape[0];
  const int64_t inner = e.input_type().elements() / extent;
  const View updates = e.input(2).raw().reshaped({1, e.input_type(1).elements(), inner});
  const View out = e.output().raw().reshaped({1, extent, inner});
  e.copy(e.input().raw(), e.output().raw());
  transfer_rows(e, Matrix::Kind::Scatter, updates, out, extent);
}

}  // namespace tg::compiler
