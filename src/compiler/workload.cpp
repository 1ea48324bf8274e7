#include "compiler/workload.hpp"

#include "graph/ops/delegate.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/state.hpp"

namespace tg::compiler {

BufferId Buffers::push(Buffer buffer) {
  all_.push_back(std::move(buffer));
  return end() - 1;
}

Buffer Buffer::for_tensor(std::string name, const TensorType& type) {
  const Shape& shape = type.shape;
  Extent frame{1, shape.size() > 1 ? shape[shape.size() - 2] : 1, shape.empty() ? 1 : shape.back()};
  if (type.elements() > 0) frame.height = type.elements() / frame.elements();
  return {std::move(name), Role::Internal, type.bytes(), type.dtype, frame};
}

BufferId Buffers::add(std::string name, const TensorType& type) {
  return push(Buffer::for_tensor(std::move(name), type));
}

BufferId Buffers::add_constant(std::string name, Bytes contents) {
  return add_constant(std::move(name), std::make_shared<const Bytes>(std::move(contents)));
}

BufferId Buffers::add_constant(std::string name, std::shared_ptr<const Bytes> contents) {
  const std::string_view key = as_text(*contents);
  if (const auto found = by_contents_.find(key); found != by_contents_.end()) return found->second;
  return by_contents_[key] = push({.name = std::move(name),
                                   .role = Buffer::Role::Constant,
                                   .bytes = std::ssize(key),
                                   .contents = std::move(contents),
                                   .region = region::kConstants});
}

BufferId Buffers::add_staging(std::string name, int64_t bytes, int region) {
  return push(
      {.name = std::move(name), .role = Buffer::Role::Staging, .bytes = bytes, .region = region});
}

std::vector<BufferId> Buffers::divide(BufferId id, int64_t count) {
  (*this)[id].bytes /= count;
  (*this)[id].frame.height /= count;
  std::vector<BufferId> parts{id};
  while (std::ssize(parts) < count) parts.push_back(push((*this)[id]));
  return parts;
}

BufferId Buffers::of(const Graph& graph, ValueId id) {
  if (const auto found = by_value_.find(id); found != by_value_.end()) return found->second;
  const Value& value = graph.values[id];
  return by_value_[id] = value.is_constant() ? add_constant(value.name, *value.data)
                                             : add(value.name, value.type);
}

void Task::read_weights_from(BufferId buffer) {
  if (buffer != encoded) staging = buffer;
  for (ByteRange* stream : streams_of(instruction)) stream->region = buffer;
}

void count_repetitions(Workload& workload) {
  for (Step& step : workload.steps) {
    std::map<const Weights*, int64_t> counts;
    for (Task& task : step.tasks) {
      if (task.weights) task.repetition.index = counts[task.weights.get()]++;
    }
    for (Task& task : step.tasks) {
      if (task.weights) task.repetition.count = counts[task.weights.get()];
    }
  }
}

bool repeats_weights(const Workload& workload) {
  return std::ranges::any_of(workload.steps, [](const Step& step) {
    return std::ranges::any_of(step.tasks,
                               [](const Task& task) { return task.repetition.count > 1; });
  });
}

bool may_join(Fuse fuse, const Task& first, const Task& last, int64_t distance) {
  if (fuse == Fuse::Graph || first.instruction.layer == last.instruction.layer) return true;
  const auto* layer = first.instruction.as<Matrix>();
  const auto* sum = last.instruction.as<Vector>();
  return fuse == Fuse::Add && distance == 1 && layer && layer->multiplies() && sum &&
         sum->kind == Vector::Kind::Add;
}

std::optional<Transfer> as_transfer(const Instruction& task) {
  const auto* matrix = task.as<Matrix>();
  if (!matrix || !matrix->is_indexed_transfer()) return std::nullopt;
  using enum StridedRuns::Indexed;
  const auto start = [](const FeatureMap& map) { return ByteRange{map.region, map.base[0]}; };
  const FeatureMap& in = matrix->input;
  const FeatureMap& out = matrix->output;
  const bool gathers = matrix->kind == Matrix::Kind::Gather;
  Transfer transfer{start(in),
                    start(out),
                    {.length = in.shape.channels * byte_width(in.type),
                     .counts = {(gathers ? out : in).shape.width, 1},
                     .from_strides = {in.stride_x},
                     .to_strides = {out.stride_x},
                     .indexed = gathers ? Source : Destination,
                     .indices = start(matrix->factor),
                     .most_index = (gathers ? in : out).shape.width - 1}};
  transfer.fit_ranges();
  return transfer;
}

std::vector<ByteRange*> streams_of(Instruction& instruction) {
  std::vector<ByteRange*> streams;
  if (auto* matrix = std::get_if<Matrix>(&instruction.what)) {
    for (ByteRange& range : matrix->weights) streams.push_back(&range);
    for (ByteRange& range : matrix->channel_scales) streams.push_back(&range);
  }
  return streams;
}

std::vector<ByteRange*> ranges_of(Instruction& instruction) {
  auto* transfer = std::get_if<Transfer>(&instruction.what);
  if (!transfer) return streams_of(instruction);
  if (transfer->runs.indices.size == 0) return {&transfer->from, &transfer->to};
  return {&transfer->from, &transfer->to, &transfer->runs.indices};
}

std::optional<Extent> box_origin(const FeatureMap& map, const Extent& frame) {
  const int64_t element = byte_width(map.type);
  const int64_t pixel = frame.channels * element;
  const int64_t row = frame.width * pixel;
  const Extent origin{map.base[0] / row, map.base[0] % row / pixel, map.base[0] % pixel / element};
  const bool is_box = map.order == Order::Hwc && map.layout == Layout::Linear &&
                      (map.shape.height == 1 || map.stride_y == row) &&
                      (map.shape.width == 1 || map.stride_x == pixel) &&
                      origin.width + map.shape.width <= frame.width &&
                      origin.channels + map.shape.channels <= frame.channels;
  return is_box ? std::optional(origin) : std::nullopt;
}

std::vector<bool> arena_values(const Graph& graph) {
  std::vector<bool> planned(graph.values.size());
  if (has_isolated_calls(graph)) {
    for (const Node& node : graph.nodes) {
      if (!is_isolated_call(node)) continue;
      for (const ValueId id :
           std::span(node.inputs).subspan(node.as<ops::Delegate>()->first_data()))
        planned[id] = !graph.values[id].is_constant();
      for (const ValueId id : node.outputs) planned[id] = true;
    }
    return planned;
  }
  for (const ValueId id : graph.inputs) planned[id] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) planned[id] = !node.as<ops::Scratch>();
  }
  for (const ValueId id : delegated_states(graph)) planned[id] = true;
  return planned;
}

TimeSteps::TimeSteps(const Workload& workload) : lifetimes(workload.buffers.end()) {
  const Graph& graph = workload.graph;
  const std::vector<bool> planned = arena_values(graph);
  const auto touch = [&](BufferId id) {
    const int64_t now = count() - 1;
    if (!lifetimes[id]) lifetimes[id] = Lifetime{workload.buffers[id].bytes, now};
    lifetimes[id]->last = now;
  };
  const auto touch_values = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (planned[id]) touch(workload.buffers.holding(id));
    }
  };
  tasks.push_back(nullptr);
  const std::vector<ValueId> states = delegated_states(graph);
  touch_values(graph.inputs);
  touch_values(states);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    tasks.push_back(nullptr);
    if (!graph.nodes[index].as<ops::Delegate>()) {
      touch_values(graph.nodes[index].inputs);
      touch_values(graph.nodes[index].outputs);
    }
    of_step.push_back(count());
    for (const Task& task : workload.steps[index].tasks) {
      tasks.push_back(&task);
      for (const FeatureMap* map : input_maps(task.instruction)) touch(map->region);
      touch(task.output().region);
      for (const auto& id : {task.table, task.encoded}) {
        if (id) touch(*id);
      }
      if (const auto* matrix = task.instruction.as<Matrix>();
          matrix && !matrix->channel_scales.empty()) {
        if (matrix->has_weights()) touch(matrix->weights[0].region);
        touch(matrix->channel_scales[0].region);
      }
    }
  }
  tasks.push_back(nullptr);
  touch_values(graph.outputs);
  touch_values(states);
}

}  // namespace tg::compiler
