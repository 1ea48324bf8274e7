#include "compiler/schedule/batches.hpp"

#include <algorithm>

namespace tg::compiler {
namespace {

/// How some tasks use one buffer.
class Use {
 public:
  void add(const Task& task, const FeatureMap& map, const Buffer& buffer) {
    const Image& image = task.image;
    if (!first_) first_ = image;
    const int64_t part = buffer.bytes / image.count;
    const ByteRange range = map.tile_ranges()[0];
    is_divided_ = is_divided_ && image.count == first_->count && buffer.bytes % image.count == 0 &&
                  range.offset >= image.index * part && range.end() <= (image.index + 1) * part;
    has_several_ = has_several_ || image != *first_;
    is_written_ = is_written_ || &map == &task.output();
  }

  /// Into how many equal parts it falls that each serve one image.
  int64_t parts() const { return has_several_ && is_divided_ ? first_->count : 1; }
  /// Whether the order of the images may matter.
  bool links_images() const { return is_written_ && has_several_ && !is_divided_; }

 private:
  std::optional<Image> first_;
  bool is_divided_ = true;
  bool has_several_ = false;
  bool is_written_ = false;
};

using Tasks = std::vector<Task>::iterator;

/// Finds the end of the longest run from `first` whose images do not depend on each other.
Tasks end_of_run(Tasks first, Tasks end, const Buffers& buffers) {
  std::map<BufferId, Use> uses;
  for (auto task = first; task != end; ++task) {
    if (task->image.count != first->image.count) return task;
    for (const FeatureMap* map : maps_of(task->instruction)) {
      Use& use = uses[map->region];
      use.add(*task, *map, buffers[map->region]);
      if (use.links_images()) return task;
    }
  }
  return end;
}

void divide_buffers(Workload& workload) {
  Buffers& buffers = workload.buffers;
  const auto for_each_map = [&](const auto& visit) {
    for (Step& step : workload.steps) {
      for (Task& task : step.tasks) {
        for (FeatureMap* map : maps_of(task.instruction)) visit(task, *map);
      }
    }
  };
  std::map<BufferId, Use> uses;
  for_each_map([&](const Task& task, const FeatureMap& map) {
    uses[map.region].add(task, map, buffers[map.region]);
  });
  std::map<BufferId, std::vector<BufferId>> parts;
  for (const auto& [id, use] : uses) {
    if (use.parts() > 1 && buffers[id].role == Buffer::Role::Internal &&
        buffers[id].frame.height % use.parts() == 0) {
      parts[id] = buffers.divide(id, use.parts());
    }
  }
  for_each_map([&](const Task& task, FeatureMap& map) {
    if (!parts.contains(map.region)) return;
    map.region = parts[map.region][task.image.index];
    map.base[0] -= task.image.index * buffers[map.region].bytes;
  });
}

}  // namespace

bool has_batches(const Workload& workload) {
  return std::ranges::any_of(workload.steps, [](const Step& step) {
    return std::ranges::any_of(step.tasks, [](const Task& task) { return task.image.count > 1; });
  });
}

void run_image_by_image(Workload& workload) {
  for (Step& step : workload.steps) {
    for (auto first = step.tasks.begin(); first != step.tasks.end();) {
      const auto end = end_of_run(first, step.tasks.end(), workload.buffers);
      std::ranges::stable_sort(first, end, {}, [](const Task& task) { return task.image.index; });
      first = end;
    }
  }
  divide_buffers(workload);
}

}  // namespace tg::compiler
