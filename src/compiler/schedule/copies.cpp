#include "compiler/schedule/copies.hpp"

#include <algorithm>
#include <set>

namespace tg::compiler {
namespace {

using Function = OutputStage::Function;

bool is_dense(const FeatureMap& map) {
  const FeatureMap dense = without_gaps(map);
  return map.order == Order::Hwc && (map.shape.width == 1 || map.stride_x == dense.stride_x) &&
         (map.shape.height == 1 || map.stride_y == dense.stride_y);
}

/// Whether `host` writes one row of pixels with the channels first, and `map` has those pixels in
/// several rows.
bool moves_channels_first(const FeatureMap& host, const FeatureMap& map) {
  return host.order == Order::Hcw && is_dense(map) && map.shape.height > 1 &&
         host.shape == Extent{1, map.shape.pixels(), map.shape.channels};
}

/// The same elements with rows for columns, for a linear map of one tile in the usual order.
FeatureMap sideways(FeatureMap map) {
  std::swap(map.shape.height, map.shape.width);
  std::swap(map.stride_y, map.stride_x);
  map.left_width = map.shape.width;
  map.left_top_height = map.right_top_height = map.shape.height;
  return map;
}

/// `map`, whose buffer holds just the elements of `host`, densely, as a map into `host`.
std::optional<FeatureMap> within(FeatureMap map, const FeatureMap& host) {
  if (byte_width(map.type) != byte_width(host.type)) return std::nullopt;
  if (is_dense(host)) {
    map.region = host.region;
    map.base[0] += host.base[0];
    return map;
  }
  if (moves_channels_first(host, map)) {
    map = without_gaps({host.region, map.type, Layout::Linear, transposed(map.shape, Order::Chw),
                        map.zero_point, host.base});
    map.stride_y = host.stride_x;
    map.order = Order::Chw;
    map.shape = transposed(map.shape, Order::Wch);
    return map;
  }
  const std::optional<Extent> origin = box_origin(map, host.shape);
  if (!origin || (host.order != Order::Hwc && map.shape != host.shape)) return std::nullopt;
  FeatureMap moved = host.crop(*origin, map.shape);
  moved.type = map.type;
  moved.zero_point = map.zero_point;
  return moved;
}

class CopyRemover {
 public:
  CopyRemover(Workload& workload, const CopyRemoval& how)
      : workload_(workload),
        buffers_(workload.buffers),
        how_(how),
        time_steps_(workload),
        accesses_(buffers_.end()),
        live_bytes_(time_steps_.count()) {
    for (size_t index = 0; index < workload.steps.size(); ++index) {
      int64_t time_step = time_steps_.of_step[index];
      for (Task& task : workload.steps[index].tasks) {
        for (FeatureMap* map : maps_of(task.instruction))
          accesses_[map->region].push_back({&task, map, time_step});
        ++time_step;
      }
    }
    for (BufferId id = kFirstBuffer; id < buffers_.end(); ++id) {
      if (time_steps_.lifetimes[id] && !buffers_[id].contents) count(*time_steps_.lifetimes[id], 1);
    }
  }

  void run() {
    for (Step& step : workload_.steps) {
      for (Task& task : step.tasks) {
        const Matrix* copy = as_copy(task);
        if (!copy || (task.table && !how_.fuses_tables)) continue;
        const Buffer& result = buffers_[copy->output.region];
        if (result.is_fetched && result.bytes <= how_.fetched_bytes) continue;
        if (dissolve(task, copy->input, copy->output) ||
            (!task.table && !buffers_[copy->input.region].contents &&
             dissolve(task, copy->output, copy->input)) ||
            (copy->output.order == Order::Hwc &&
             dissolve(task, sideways(copy->input), sideways(copy->output)))) {
          removed_.insert(&task);
        }
      }
    }
    for (Step& step : workload_.steps) {
      std::vector<Task> kept;
      for (Task& task : step.tasks) {
        if (!removed_.contains(&task)) kept.push_back(std::move(task));
      }
      step.tasks = std::move(kept);
    }
  }

 private:
  struct Access {
    Task* task;
    FeatureMap* map;
    int64_t time_step;

    bool writes() const { return map == &task->output(); }
  };

  void count(const Lifetime& lifetime, int64_t times) {
    if (how_.may_raise_peak) return;
    for (int64_t time_step = lifetime.first; time_step <= lifetime.last; ++time_step)
      peak_ = std::max(peak_, live_bytes_[time_step] += times * lifetime.bytes);
  }

  /// Lets `host` live as long as `guest` too, in its place, unless that takes too much memory.
  bool join_lifetimes(BufferId guest, BufferId host) {
    const Lifetime part = *time_steps_.lifetimes[guest];
    Lifetime& whole = *time_steps_.lifetimes[host];
    const Lifetime joined{whole.bytes, std::min(part.first, whole.first),
                          std::max(part.last, whole.last)};
    for (int64_t time_step = part.first; time_step <= part.last && !how_.may_raise_peak;
         ++time_step) {
      const bool is_new = time_step < whole.first || time_step > whole.last;
      if (is_new && live_bytes_[time_step] - part.bytes + whole.bytes > peak_) return false;
    }
    count(part, -1);
    count(whole, -1);
    count(whole = joined, 1);
    return true;
  }

  /// Whether `guest` can lie in `state` for all its life. Nothing else may write the state
  /// meanwhile, and the contents that the copy replaces must not be read any more.
  bool leaves_state_intact(const Task& copy, BufferId guest, BufferId state) const {
    const Lifetime& lifetime = *time_steps_.lifetimes[guest];
    bool is_before_write = copy.output().region == state;
    std::vector<Access> accesses = accesses_[state];
    std::ranges::stable_sort(accesses, {}, &Access::time_step);
    for (const Access& access : accesses) {
      is_before_write &= access.task != &copy;
      if (access.task != &copy && !removed_.contains(access.task) &&
          access.time_step >= lifetime.first && access.time_step <= lifetime.last &&
          (access.writes() || is_before_write))
        return false;
    }
    return true;
  }

  /// Moves the buffer of one side of `copy`, if that side is all of it, into the other side.
  bool dissolve(const Task& copy, const FeatureMap& guest, const FeatureMap& host) {
    const Buffer& buffer = buffers_[guest.region];
    if (buffer.role != Buffer::Role::Internal || !is_dense(guest) ||
        guest.shape.elements() * byte_width(guest.type) != buffer.bytes) {
      return false;
    }
    if (buffers_[host.region].role == Buffer::Role::State &&
        !leaves_state_intact(copy, guest.region, host.region))
      return false;
    std::vector<std::pair<Access, FeatureMap>> moves;
    for (const Access& access : accesses_[guest.region]) {
      if (access.task == &copy || removed_.contains(access.task)) continue;
      const std::optional<FeatureMap> moved = within(*access.map, host);
      const auto* vector = access.task->instruction.as<Vector>();
      const bool takes_table = access.writes() && access.map->type == host.type &&
                               !(vector && vector->is_real()) &&
                               access.task->instruction.kernel()->stage.function == Function::None;
      const auto* matrix = access.task->instruction.as<Matrix>();
      const bool takes_order = access.writes() && (!matrix || matrix->kind < Matrix::Kind::Load);
      if (!moved || (copy.table && !takes_table) || (host.order != Order::Hwc && !takes_order))
        return false;
      moves.emplace_back(access, *moved);
    }
    if (!join_lifetimes(guest.region, host.region)) return false;
    for (const auto& [access, moved] : moves) {
      *access.map = moved;
      accesses_[moved.region].push_back(access);
      if (!copy.table) continue;
      access.task->table = copy.table;
      access.task->instruction.kernel()->stage.function = Function::Table;
    }
    return true;
  }

  Workload& workload_;
  Buffers& buffers_;
  CopyRemoval how_;
  TimeSteps time_steps_;
  std::vector<std::vector<Access>> accesses_;  ///< By buffer.
  std::vector<int64_t> live_bytes_;            ///< The bytes that are alive at each time step.
  int64_t peak_ = 0;
  std::set<const Task*> removed_;
};

}  // namespace

const Matrix* as_copy(const Task& task) {
  const auto* matrix = task.instruction.as<Matrix>();
  if (!matrix || matrix->kind != Matrix::Kind::Sum || matrix->y != KernelAxis{} ||
      matrix->x != KernelAxis{} || matrix->upscale != Matrix::Upscale::None) {
    return nullptr;
  }
  const FeatureMap& in = matrix->input;
  const FeatureMap& out = matrix->output;
  const OutputStage& stage = matrix->stage;
  const bool keeps_numbers = in.type == out.type && in.zero_point == out.zero_point &&
                             stage.scale == Scale{} && !stage.clamps(in.type);
  const bool may_move = stage.function == Function::None ||
                        (stage.function == Function::Table && byte_width(in.type) == 1);
  const bool goes_forwards = std::min({in.stride_y, in.stride_x, out.stride_y, out.stride_x}) > 0 &&
                             out.order < Order::ReversedH;
  return keeps_numbers && may_move && goes_forwards && in.region != out.region ? matrix : nullptr;
}

void remove_copies(Workload& workload, const CopyRemoval& how) { CopyRemover(workload, how).run(); }

}  // namespace tg::compiler
