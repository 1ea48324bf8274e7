#include "compiler/memory/layout.hpp"

#include <algorithm>
#include <set>

#include "base/math.hpp"
#include "compiler/memory/tensor_pins.hpp"

namespace tg::compiler {
namespace {

int64_t bytes_as_nhcwb16(const Buffer& buffer) {
  return buffer.frame.pixels() * round_up(buffer.frame.channels, kBrickChannels) *
         byte_width(buffer.type);
}

/// A local search. A kernel may gain only once all of its tensors are linear, so whole kernels
/// change as well as single buffers.
class LayoutSearch {
 public:
  LayoutSearch(Workload& workload, Costs& costs, bool may_pad, std::span<const TensorPin> pins)
      : buffers_(workload.buffers), costs_(costs), users_(buffers_.end()), free_(buffers_.end()) {
    for (BufferId id = kFirstBuffer; id < buffers_.end(); ++id) {
      const Buffer& buffer = buffers_[id];
      free_[id] = buffer.role == Buffer::Role::Internal && buffer.bytes > 0;
    }
    for (Step& step : workload.steps) {
      for (Task& task : step.tasks) {
        for (const FeatureMap* map : maps_of(task.instruction)) {
          const BufferId id = map->region;
          users_[id].push_back(tasks_.size());
          free_[id] = free_[id] && !as_transfer(task.instruction) &&
                      as_nhcwb16(*map, buffers_[id], map == &task.output());
        }
        tasks_.push_back(&task);
      }
    }
    known_.resize(tasks_.size());
    pinned_nhcwb16_.resize(free_.size());
    const std::vector<const TensorPin*> pinned = pins_by_buffer(workload, pins);
    for (BufferId id = kFirstBuffer; id < buffers_.end(); ++id) {
      const bool is_pinned = pinned[id] && pinned[id]->layout;
      pinned_nhcwb16_[id] = free_[id] && is_pinned && pinned[id]->layout == Layout::Nhcwb16;
      free_[id] = free_[id] && !is_pinned && costs.has_use_for_nhcwb16() &&
                  2 * bytes_as_nhcwb16(buffers_[id]) <= (may_pad ? 3 : 2) * buffers_[id].bytes;
    }
  }

  void run() {
    const double from_linear = descend_from(std::vector<bool>(free_.size()));
    const std::vector<bool> other = bricks_;
    if (from_linear < descend_from(free_)) bricks_ = other;
    for (Task* task : tasks_) *task = laid_out(*task);
    for (BufferId id = kFirstBuffer; id < buffers_.end(); ++id) {
      if (bricks_[id]) buffers_[id].bytes = bytes_as_nhcwb16(buffers_[id]);
    }
  }

 private:
  Task laid_out(Task task) const {
    for (FeatureMap* map : maps_of(task.instruction)) {
      if (bricks_[map->region]) *map = as_nhcwb16(*map, buffers_[map->region], false).value();
    }
    return task;
  }

  double cycles(size_t index) {
    // Padding costs memory, so it has to gain more than a trifle.
    constexpr double kCyclesPerPaddingByte = 0.02;
    Task& task = *tasks_[index];
    int choice = 0;
    for (const FeatureMap* map : maps_of(task.instruction))
      choice = 2 * choice + bricks_[map->region];
    double& known = known_[index][choice];
    if (known > 0) return known;
    const Buffer& output = buffers_[task.output().region];
    const double padding = bricks_[task.output().region]
                               ? static_cast<double>(bytes_as_nhcwb16(output) - output.bytes)
                               : 0;
    const Instruction kernel =
        costs_.located(laid_out(task), buffers_, costs_.constants_are_slow());
    return known = costs_.tunings(kernel, task.split)[0].cycles + padding * kCyclesPerPaddingByte;
  }

  bool try_flipping(const std::set<BufferId>& ids) {
    std::set<size_t> affected;
    for (const BufferId id : ids) affected.insert(users_[id].begin(), users_[id].end());
    const auto flip_and_add_up = [&] {
      for (const BufferId id : ids) bricks_[id] = !bricks_[id];
      double sum = 0;
      for (const size_t task : affected) sum += cycles(task);
      return sum;
    };
    const double flipped = flip_and_add_up();
    if (flipped >= flip_and_add_up()) return false;
    for (const BufferId id : ids) bricks_[id] = !bricks_[id];
    return true;
  }

  /// Gives the cycles of all tasks at the end.
  double descend_from(std::vector<bool> start) {
    constexpr int kMostSweeps = 4;
    constexpr size_t kMostUsers = 8;
    bricks_ = std::move(start);
    for (size_t id = 0; id < bricks_.size(); ++id) bricks_[id] = bricks_[id] || pinned_nhcwb16_[id];
    bool improved = true;
    for (int sweep = 0; improved && sweep < kMostSweeps; ++sweep) {
      improved = false;
      for (BufferId id = kFirstBuffer; id < buffers_.end(); ++id)
        improved |= free_[id] && try_flipping({id});
      for (Task* task : tasks_) {
        for (const bool from : {false, true}) {
          std::set<BufferId> ids;
          for (const FeatureMap* map : maps_of(task->instruction)) {
            const BufferId id = map->region;
            if (free_[id] && bricks_[id] == from && users_[id].size() <= kMostUsers) ids.insert(id);
          }
          improved |= ids.size() > 1 && try_flipping(ids);
        }
      }
    }
    double sum = 0;
    for (size_t task = 0; task < tasks_.size(); ++task) sum += cycles(task);
    return sum;
  }

  Buffers& buffers_;
  Costs& costs_;
  std::vector<Task*> tasks_;
  std::vector<std::vector<size_t>> users_;  ///< These four lists are by buffer.
  std::vector<bool> free_;                  ///< It may be either.
  std::vector<bool> pinned_nhcwb16_;
  std::vector<bool> bricks_;
  /// Estimated cycles by task, and by which of its maps are NHCWB16.
  std::vector<std::array<double, 16>> known_;
};

}  // namespace

std::optional<FeatureMap> as_nhcwb16(const FeatureMap& map, const Buffer& buffer, bool is_written) {
  const Extent& frame = buffer.frame;
  if (byte_width(map.type) != byte_width(buffer.type)) return std::nullopt;
  const std::optional<Extent> origin = box_origin(map, frame);
  if (!origin || origin->channels % kBrickChannels != 0) return std::nullopt;
  const int64_t channel_end = origin->channels + map.shape.channels;
  if (is_written && channel_end % kBrickChannels != 0 && channel_end != frame.channels)
    return std::nullopt;
  return without_gaps({map.region, map.type, Layout::Nhcwb16, frame, map.zero_point})
      .crop(*origin, map.shape);
}

void choose_layouts(Workload& workload, Costs& costs, bool may_pad,
                    std::span<const TensorPin> pins) {
  if (costs.has_use_for_nhcwb16() || !pins.empty())
    LayoutSearch(workload, costs, may_pad, pins).run();
}

}  // namespace tg::compiler
