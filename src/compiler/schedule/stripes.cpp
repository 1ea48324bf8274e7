#include "compiler/schedule/stripes.hpp"

#include <algorithm>

#include "compiler/schedule/forms.hpp"

namespace tg::compiler {
namespace {

struct Axis {
  int64_t Extent::* extent;
  KernelAxis Matrix::* window;
};
constexpr Axis kDown{&Extent::height, &Matrix::y};
constexpr Axis kAcross{&Extent::width, &Matrix::x};

/// The positions that a window covers, with those of the padding.
Rows covered_by(const KernelAxis& window, Rows output) {
  return {output.first * window.stride - window.pad_before,
          (output.end - 1) * window.stride - window.pad_before + window.reach()};
}

FeatureMap crop_along(Axis axis, const FeatureMap& map, Rows part) {
  Extent origin;
  Extent size = map.shape;
  origin.*axis.extent = part.first;
  size.*axis.extent = part.count();
  return map.crop(origin, size);
}

Rows read_along(Axis axis, const Instruction& kernel, const FeatureMap& input, Rows output) {
  const int64_t extent = input.shape.*axis.extent;
  if (is_factor(kernel, input) && axis.extent == kAcross.extent) return {0, extent};
  const Matrix* matrix = window_over(kernel, input);
  if (!matrix) return extent == 1 ? Rows{0, 1} : output;
  const Rows covered = covered_by(matrix->*axis.window, output);
  return {std::max<int64_t>(covered.first, 0), std::min(covered.end, extent)};
}

Instruction part_along(Axis axis, const Instruction& kernel, Rows output) {
  Instruction part = kernel;
  if (auto* matrix = std::get_if<Matrix>(&part.what)) {
    KernelAxis& window = matrix->*axis.window;
    const Rows covered = covered_by(window, output);
    window.pad_before = std::max<int64_t>(-covered.first, 0);
    window.pad_after = std::max<int64_t>(covered.end - matrix->input.shape.*axis.extent, 0);
    sum_unless_padded(*matrix, matrix->stage);
  }
  const std::vector<const FeatureMap*> inputs = input_maps(kernel);
  auto whole = inputs.begin();
  for (FeatureMap* map : maps_of(part)) {
    const bool is_output = map == &part.kernel()->output;
    *map = crop_along(axis, *map, is_output ? output : read_along(axis, kernel, **whole++, output));
  }
  return part;
}

/// Whether each row of `map` lies within the next row of its buffer.
bool follows_rows(const FeatureMap& map, int64_t row_bytes) {
  const ByteRange first = crop_along(kDown, map, {0, 1}).tile_ranges()[0];
  return (map.shape.height == 1 || map.stride_y == row_bytes) &&
         first.offset % row_bytes + first.size <= row_bytes;
}

}  // namespace

bool can_be_striped(const Instruction& kernel) {
  std::vector<const FeatureMap*> maps = input_maps(kernel);
  maps.push_back(&kernel.kernel()->output);
  for (const FeatureMap* map : maps) {
    if (map->stride_y <= 0 || map->stride_x <= 0) return false;
  }
  const auto* matrix = kernel.as<Matrix>();
  if (kernel.kernel()->output.order != Order::Hwc) return false;
  return !matrix || (matrix->upscale == Matrix::Upscale::None && matrix->kind < Matrix::Kind::Load);
}

Rows rows_read(const Instruction& kernel, const FeatureMap& input, Rows output) {
  return read_along(kDown, kernel, input, output);
}

Columns columns_read(const Instruction& kernel, const FeatureMap& input, Columns output) {
  return read_along(kAcross, kernel, input, output);
}

Instruction stripe_of(const Instruction& kernel, Rows rows) {
  return part_along(kDown, kernel, rows);
}

Instruction band_of(const Instruction& kernel, Columns columns) {
  return part_along(kAcross, kernel, columns);
}

Instruction slice_of(const Instruction& kernel, int64_t first, int64_t count) {
  Instruction slice = kernel;
  const Extent shape = kernel.kernel()->output.shape;
  if (count == shape.channels) return slice;
  for (FeatureMap* map : maps_of(slice)) {
    if (is_factor(slice, *map)) {
      *map = input_of_box(slice, *map, {0, 0, first}, {shape.height, shape.width, count}).value();
    } else if (map == &slice.kernel()->output ||
               ((is_channelwise(kernel) || (slice.as<Matrix>() && !window_over(slice, *map))) &&
                map->shape.channels > 1)) {
      *map = map->crop({0, 0, first}, {map->shape.height, map->shape.width, count});
    }
  }
  for (ByteRange* stream : streams_of(slice)) {
    const int64_t bytes = stream->size / shape.channels;
    *stream = {stream->region, stream->offset + first * bytes, count * bytes};
  }
  return slice;
}

Rows middle_rows(const Task& task, int64_t count) {
  const int64_t height = task.output().shape.height;
  const int64_t first = std::max<int64_t>(height - count, 0) / 2;
  return {first, std::min(first + count, height)};
}

FeatureMap in_rolling_buffer(FeatureMap map, int64_t row_bytes, int64_t rolling_rows) {
  const int64_t row = map.base[0] / row_bytes % rolling_rows;
  const int64_t within_row = map.base[0] % row_bytes;
  map.base[0] = row * row_bytes + within_row;
  if (row + map.shape.height <= rolling_rows) return map;
  map.left_top_height = map.right_top_height = rolling_rows - row;
  map.base[2] = within_row;
  return map;
}

std::optional<Cascade> Cascade::of(const TimeSteps& time_steps, const Buffers& buffers,
                                   int64_t first, int64_t end) {
  Cascade cascade;
  std::vector<Written>& tensors = cascade.tensors_;
  for (int64_t time_step = first; time_step < end; ++time_step) {
    const Task& task = *time_steps.tasks[time_step];
    // Its stripes could overwrite what another member has yet to read.
    if (end - first > 1 && buffers[task.output().region].role == Buffer::Role::State)
      return std::nullopt;
    const auto link = [&](const FeatureMap& map) {
      const auto tensor = std::find_if(tensors.begin(), tensors.end(), [&](const Written& known) {
        return known.buffer == map.region;
      });
      return Link{static_cast<size_t>(time_step - first), &map,
                  static_cast<size_t>(tensor - tensors.begin()),
                  map.base[0] / buffers[map.region].row_bytes()};
    };
    Member& member =
        cascade.members_.emplace_back(Member{&task.instruction, {}, link(task.output())});
    for (const FeatureMap* map : input_maps(task.instruction)) {
      if (const Link input = link(*map); input.tensor < tensors.size()) {
        member.inputs.push_back(input);
        tensors[input.tensor].readers.push_back(input);
      }
    }
    if (member.output.tensor == tensors.size()) {
      const BufferId id = task.output().region;
      const Lifetime& lifetime = *time_steps.lifetimes[id];
      tensors.push_back({id, buffers[id].role == Buffer::Role::Internal &&
                                 lifetime.first >= first && lifetime.last < end});
    }
    tensors[member.output.tensor].writers.push_back(member.output);
  }
  for (Written& tensor : tensors) {
    tensor.is_inner = tensor.is_inner && !tensor.readers.empty();
    if (tensor.readers.empty()) continue;
    for (const std::vector<Link>* links : {&tensor.writers, &tensor.readers}) {
      for (const Link& one : *links) {
        if (!follows_rows(*one.map, buffers[tensor.buffer].row_bytes())) return std::nullopt;
      }
    }
  }
  return cascade;
}

bool Cascade::is_connected() const {
  return !tensors_[0].readers.empty() && !members_.back().inputs.empty();
}

class Cascade::Run {
 public:
  Run(const Cascade& cascade, int64_t height)
      : cascade_(cascade), height_(height), rolling_rows_(cascade.tensors_.size()) {}

  /// The tasks whose results leave the group drive it, and keep pace with each other.
  Interleaving finish(int64_t tiers) && {
    for (int64_t tier = 0; tier < tiers; ++tier) {
      start_tier(tier, tiers);
      while (const std::optional<size_t> task = hindmost())
        pull(*task, std::min(done_[*task] + height_, ends_[*task]));
      result_.tier_ends.push_back(result_.stripes.size());
    }
    for (size_t i = 0; i < rolling_rows_.size(); ++i) {
      const Written& tensor = cascade_.tensors_[i];
      if (tensor.is_inner)
        result_.rolling_rows[tensor.buffer] = std::max<int64_t>(rolling_rows_[i], 1);
    }
    return std::move(result_);
  }

 private:
  int64_t rows(size_t task) const { return cascade_.members_[task].output.map->shape.height; }

  /// From the last task back: each gives what later ones read, and its share of the results.
  void start_tier(int64_t tier, int64_t tiers) {
    const size_t count = cascade_.members_.size();
    top_.assign(cascade_.tensors_.size(), 0);
    done_.assign(count, 0);
    ends_.assign(count, 0);
    for (size_t task = count; task-- > 0;) {
      const Link& output = cascade_.members_[task].output;
      const Written& tensor = cascade_.tensors_[output.tensor];
      Rows own{rows(task), 0};
      if (!tensor.is_inner || tiers == 1)
        own = {rows(task) * tier / tiers, rows(task) * (tier + 1) / tiers};
      for (const Link& reader : tensor.readers) {
        if (reader.task <= task || done_[reader.task] == ends_[reader.task]) continue;
        const Rows read = buffer_rows(reader, {done_[reader.task], ends_[reader.task]});
        own = {std::min(own.first, read.first - output.first_row),
               std::max(own.end, read.end - output.first_row)};
      }
      ends_[task] = std::min(own.end, rows(task));
      done_[task] = std::clamp<int64_t>(own.first, 0, ends_[task]);
    }
  }

  std::optional<size_t> hindmost() const {
    std::optional<size_t> found;
    for (size_t task = done_.size(); task-- > 0;) {
      if (cascade_.tensors_[cascade_.members_[task].output.tensor].is_inner ||
          done_[task] == ends_[task]) {
        continue;
      }
      if (!found || done_[task] * rows(*found) < done_[*found] * rows(task)) found = task;
    }
    return found;
  }

  Rows buffer_rows(const Link& reader, Rows output) const {
    const Rows read = rows_read(*cascade_.members_[reader.task].kernel, *reader.map, output);
    return {reader.first_row + read.first, reader.first_row + read.end};
  }

  /// Has `task` give its rows up to `end`.
  void pull(size_t task, int64_t end) {
    const Member& member = cascade_.members_[task];
    while (done_[task] < end) {
      const Rows next{done_[task], std::min(done_[task] + height_, end)};
      for (const Link& input : member.inputs) {
        const int64_t needed = buffer_rows(input, next).end;
        for (const Link& writer : cascade_.tensors_[input.tensor].writers) {
          if (writer.task < task)
            pull(writer.task, std::min(needed - writer.first_row, ends_[writer.task]));
        }
      }
      make_room(member.output, next);
      result_.stripes.push_back({task, next});
      done_[task] = next.end;
    }
  }

  /// A rolling buffer reaches from the lowest row that is still to be touched to the highest one
  /// written.
  void make_room(const Link& output, Rows next) {
    const Written& tensor = cascade_.tensors_[output.tensor];
    const int64_t top = top_[output.tensor] =
        std::max(top_[output.tensor], output.first_row + next.end);
    int64_t bottom = top;
    for (const Link& writer : tensor.writers) {
      if (done_[writer.task] < ends_[writer.task])
        bottom = std::min(bottom, writer.first_row + done_[writer.task]);
    }
    for (const Link& reader : tensor.readers) {
      const int64_t row = done_[reader.task];
      if (row < ends_[reader.task])
        bottom = std::min(bottom, buffer_rows(reader, {row, row + 1}).first);
    }
    rolling_rows_[output.tensor] = std::max(rolling_rows_[output.tensor], top - bottom);
  }

  const Cascade& cascade_;
  int64_t height_;
  std::vector<int64_t> done_;  ///< These two lists hold rows, by task.
  std::vector<int64_t> ends_;
  std::vector<int64_t> top_;  ///< These two lists are by tensor.
  std::vector<int64_t> rolling_rows_;
  Interleaving result_;
};

Interleaving Cascade::interleave(int64_t height, int64_t tiers) const {
  return Run(*this, height).finish(tiers);
}

}  // namespace tg::compiler
