#include "compiler/lower/emitter.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "compiler/memory/layout.hpp"

namespace tg::compiler {
namespace {

/// The commands of this many would not fit the NPU's queue.
constexpr size_t kMaxTasks = 1 << 20;

/// The most that the buffers from `first` on take at once while `tasks` run, but for constants.
int64_t peak_bytes(std::span<Task> tasks, const Buffers& buffers, BufferId first) {
  std::map<BufferId, std::pair<size_t, size_t>> lifetimes;
  for (size_t index = 0; index < tasks.size(); ++index) {
    const auto touch = [&](BufferId id) {
      if (id >= first && !buffers[id].contents)
        lifetimes.try_emplace(id, index, index).first->second.second = index;
    };
    for (const FeatureMap* map : maps_of(tasks[index].instruction)) touch(map->region);
    for (const ByteRange* stream : streams_of(tasks[index].instruction)) touch(stream->region);
  }
  std::vector<int64_t> alive(tasks.size() + 1);
  for (const auto& [id, lifetime] : lifetimes) {
    alive[lifetime.first] += buffers[id].bytes;
    alive[lifetime.second + 1] -= buffers[id].bytes;
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  return std::ranges::max(alive);
}

void fit_clamp(OutputStage& stage) {
  // The clamp has 16 bits, and a plain int32 or float output ignores it.
  const bool is_wide = byte_width(stage.index_type) >= 4 || is_float(stage.index_type);
  const DType clamped = is_wide ? DType::I16 : stage.index_type;
  for (int32_t* bound : {&stage.min, &stage.max})
    *bound = static_cast<int32_t>(std::clamp<int64_t>(*bound, lowest(clamped), highest(clamped)));
}

/// Two views of int32 as narrower numbers, which a pool can copy. Channels that are adjacent in
/// both stay together. Otherwise an element's bytes become the channels.
std::vector<View> in_narrow_parts(std::vector<View> views) {
  const bool are_dense = std::ranges::all_of(
      views, [](const View& view) { return !view.shape.empty() && view.strides.back() == 4; });
  for (View& view : views) {
    view.type = are_dense ? DType::I16 : DType::I8;
    if (are_dense) {
      view.shape.back() *= 2;
      view.strides.back() = 2;
    } else {
      view.shape.push_back(4);
      view.strides.push_back(1);
    }
  }
  return views;
}

}  // namespace

Finish Finish::scaled(Scale scale, Rounding rounding) {
  return {{scale, rounding, INT32_MIN, INT32_MAX}};
}

Finish Finish::within(ops::IntRange range) const {
  Finish finish = *this;
  finish.stage.min = static_cast<int32_t>(range.min);
  finish.stage.max = static_cast<int32_t>(range.max);
  return finish;
}

Finish Finish::within(const ops::Bounds& bounds, const TensorType& type) const {
  if (!is_float(type.dtype)) return within(bounds.stored(type));
  Finish finish = *this;
  finish.stage.real_min = bounds.min;
  finish.stage.real_max = bounds.max;
  return finish;
}

Finish Finish::summed_in(const Arithmetic& arithmetic, DType input) const {
  Finish finish = *this;
  if (arithmetic == Arithmetic{} || byte_width(input) != 1) return finish;
  finish.stage.rounding = arithmetic.rounding;
  finish.stage.has_narrow_sums = arithmetic.can_saturate();
  return finish;
}

Emitter::Emitter(const Lowering& lowering, const Node& lowered,
                 const std::map<ValueId, View>& unmade)
    : graph(lowering.graph),
      node(lowered),
      isa(lowering.costs.isa()),
      lowerer(lowering.costs.lowerer()),
      npu(lowering.costs.model().npu()),
      limits(npu.limits),
      costs_(lowering.costs),
      style_(lowering.style),
      buffers_(lowering.buffers),
      step_(lowering.step),
      unmade_(unmade),
      first_task_(step_.tasks.size()),
      split_(costs_.units().split) {
  step_.program.layers.push_back(node.layer());
  const Units& units = costs_.units();
  for (const std::string& layer : node.sources) {
    if (const auto split = units.splits.find(layer); split != units.splits.end())
      split_ = split->second;
    if (const auto engine = units.engines.find(layer); engine != units.engines.end())
      engine_ = *engine;
  }
}

void Emitter::check_engine() const {
  if (!engine_ || step_.tasks.size() == first_task_) return;
  for (const Task& task : std::span(step_.tasks).subspan(first_task_)) {
    if (task.instruction.kernel()->blocking.engine == engine_->second) return;
  }
  unsupported("--engine {}: {} has no {} engine that can run it", quote(engine_->first),
              printable(costs_.target().name), kEngineNames[static_cast<int>(engine_->second)]);
}

double Emitter::estimate_cycles(size_t first) {
  std::vector<BufferId> in_arena;
  if (input_is_from_outside) in_arena.push_back(buffers_.holding(node.inputs[0]));
  if (output_goes_outside) in_arena.push_back(buffers_.holding(node.outputs[0]));
  double cycles = 0;
  for (Task task : std::span(step_.tasks).subspan(first)) {
    // Layouts are chosen later. Buffers that can be NHCWB16 mostly will be.
    for (FeatureMap* map : maps_of(task.instruction)) {
      const Buffer& buffer = buffers_[map->region];
      if (costs_.has_use_for_nhcwb16() && !buffer.contents &&
          std::ranges::count(in_arena, map->region) == 0 && buffer.frame.channels >= kBrickChannels)
        *map = as_nhcwb16(*map, buffer, map == &task.output()).value_or(*map);
    }
    int64_t fetched = task.table ? buffers_[*task.table].bytes : 0;
    if (task.weights)
      fetched += costs_.weights().estimate(*task.instruction.as<Matrix>(), task.weights).total();
    // About half of the time that constants take to come can be hidden.
    cycles += costs_.cycles_at_best(task, buffers_, in_arena) + costs_.constant_cycles(fetched) / 2;
  }
  return cycles;
}

void Emitter::cheapest(const std::vector<std::function<void()>>& alternatives) {
  constexpr double kClearly = 0.92;
  if (alternatives.size() == 1) return alternatives[0]();
  // Only buffers that come after these are temporaries.
  output();
  for (const ValueId id : node.inputs) {
    if (!graph.values[id].is_constant()) view(id);
  }
  std::vector<Task>& tasks = step_.tasks;
  const size_t first = tasks.size();
  const std::string plain_method = method;
  const std::map<int64_t, View> plain_numbers = loaded_numbers_;
  std::optional<double> least;
  std::vector<Task> best;
  std::string best_method;
  int64_t plain_temporaries = 0;
  for (const auto& alternative : alternatives) {
    method = plain_method;
    loaded_numbers_ = plain_numbers;
    const BufferId known = buffers_.end();
    alternative();
    const int64_t temporaries = peak_bytes(std::span(tasks).subspan(first), buffers_, known);
    if (!least) plain_temporaries = temporaries;
    if (!style_.is_frugal || temporaries <= plain_temporaries) {
      const double cycles = estimate_cycles(first) * (least ? 1 : kClearly);
      if (!least || cycles < *least) {
        least = cycles;
        best.assign(tasks.begin() + static_cast<int64_t>(first), tasks.end());
        best_method = method;
      }
    }
    tasks.resize(first);
  }
  tasks.insert(tasks.end(), best.begin(), best.end());
  method = best_method;
  loaded_numbers_ = plain_numbers;
}

void Emitter::for_each_image(int64_t count, const std::function<void(int64_t)>& emit_image) {
  for (image_ = {0, count}; image_.index < count; ++image_.index) emit_image(image_.index);
  image_ = {};
}

bool Emitter::parts_images(const Shape& shape) const {
  // A longer first axis seldom counts images, and would take too many kernels.
  constexpr int64_t kMostImages = 256;
  return style_.by_image && image_.count == 1 && shape.size() == 4 && shape[0] > 1 &&
         shape[0] <= kMostImages;
}

void Emitter::for_each_kernel(const std::vector<View>& views,
                              const std::function<void(const std::vector<View>&)>& visit) {
  const Shape& shape = views[0].shape;
  if (!parts_images(shape) || !parts_images(output_type().shape) ||
      shape[0] != output_type().shape[0]) {
    return for_each_box(views, limits.extent, visit);
  }
  for_each_image(shape[0], [&](int64_t image) {
    std::vector<View> parts;
    parts.reserve(views.size());
    for (const View& whole : views) parts.push_back(whole.at(image));
    for_each_box(parts, limits.extent, visit);
  });
}

View Emitter::view(ValueId id) {
  if (const auto unmade = unmade_.find(id); unmade != unmade_.end()) return unmade->second;
  const TensorType& type = graph.type(id);
  return View::dense(buffers_.of(graph, id), type.dtype == DType::Bool ? DType::I8 : type.dtype,
                     type.quant ? type.quant->zero_point() : 0, type.shape);
}

void Emitter::alias_output() {
  if (graph.values[node.inputs[0]].is_constant()) {
    return copy(input().raw().reshaped(output_type().shape), output().raw());
  }
  buffers_.alias(node.outputs[0], input().buffer);
}

View Emitter::temporary(DType type, const Shape& shape, int64_t zero_point) {
  return View::dense(buffers_.add(node.layer() + " (temporary)", {type, shape}), type,
                     static_cast<int32_t>(zero_point), shape);
}

View Emitter::restate(size_t index, const TensorType& type) {
  Buffer& buffer = buffers_[input(index).buffer];
  buffer = Buffer::for_tensor(buffer.name, type);
  return View::dense(input(index).buffer, type.dtype, 0, type.shape);
}

View Emitter::fetched(const View& image) {
  if (style_.is_frugal) return image;
  const View near = temporary(image.type, image.shape, image.zero_point);
  buffers_[near.buffer].is_fetched = true;
  copy(image.raw(), near.raw());
  return near;
}

View Emitter::weight_streams(DType type, const Shape& shape) {
  View streams = temporary(type, shape);
  buffers_[streams.buffer].role = Buffer::Role::Weights;
  return streams;
}

View Emitter::constant(const Tensor& tensor) {
  return View::dense(buffers_.add_constant(node.layer() + " (constant)", *tensor.storage),
                     tensor.type.dtype, 0, tensor.type.shape);
}

View Emitter::constant(DType type, const Shape& shape, int64_t value) {
  return constant(
      Tensor::from_ints({type, shape}, std::vector<int64_t>(element_count(shape), value)));
}

Finish Emitter::table(DType index, const Tensor& entries) {
  if (method.empty()) method = "as a table";
  Finish finish = Finish::scaled({});
  finish.stage.function = OutputStage::Function::Table;
  finish.stage.index_type = index;
  finish.table = buffers_.add_constant(node.layer() + " (table)", *entries.storage);
  return finish;
}

Finish Emitter::table16(std::span<const int16_t> entries) {
  std::vector<int64_t> pairs;
  for (size_t i = 0; i + 1 < entries.size(); ++i)
    pairs.insert(pairs.end(), {entries[i], entries[i + 1] - entries[i]});
  return table(DType::I16, Tensor::from_ints({DType::I16, {std::ssize(pairs)}}, pairs));
}

void Emitter::add(Instruction instruction, const Finish& finish,
                  std::shared_ptr<const Weights> weights) {
  if (step_.tasks.size() == kMaxTasks)
    unsupported("it takes more than {} NPU instructions", kMaxTasks);
  Kernel& kernel = *instruction.kernel();
  OutputStage& stage = kernel.stage = finish.stage;
  if (!finish.table) stage.index_type = kernel.output.type;
  fit_clamp(stage);
  if (weights) lowerer.describe_weights(*weights, std::get<Matrix>(instruction.what));
  if (engine_ && lowerer.can_run(engine_->second, instruction))
    kernel.blocking.engine = engine_->second;
  instruction.layer = static_cast<int>(step_.program.layers.size() - 1);
  // The kernels of one layer often share their weights, which need be looked at only once.
  if (weights && weights != last_weights_.first)
    last_weights_ = {weights, costs_.weights().intern(weights)};
  step_.tasks.push_back({std::move(instruction), weights ? last_weights_.second : nullptr,
                         finish.table, image_, split_});
}

void Emitter::emit(Matrix matrix, const Finish& finish, std::shared_ptr<const Weights> weights) {
  const bool reads_unsigned = matrix.input.type == DType::U8;
  const bool writes_unsigned = matrix.output.type == DType::U8 && !finish.table;
  if (!(reads_unsigned || writes_unsigned) || lowerer.takes_unsigned(matrix))
    return add({std::move(matrix)}, finish, std::move(weights));
  // The numbers pass through a temporary of int8.
  constexpr int32_t kShift = 128;
  FeatureMap& side = reads_unsigned ? matrix.input : matrix.output;
  const Extent& shape = side.shape;
  Matrix cast;
  cast.kind = Matrix::Kind::Sum;
  cast.input = cast.output = side;
  side = temporary(DType::I8, {shape.height, shape.width, shape.channels}, side.zero_point - kShift)
             .map();
  (reads_unsigned ? cast.output : cast.input) = side;
  const auto add_cast = [&] { add({cast}, Finish::scaled({}, Rounding::HalfUp)); };
  if (reads_unsigned) {
    add_cast();
    return add({std::move(matrix)}, finish, std::move(weights));
  }
  add({std::move(matrix)},
      finish.within({std::max(finish.stage.min, 0) - kShift, finish.stage.max - kShift}),
      std::move(weights));
  add_cast();
}

void Emitter::copy(const View& in, const View& out, Finish finish) {
  // Where nothing is rounded, the mode is the one that vendors' streams have there.
  if (finish.stage.scale == Scale{}) finish.stage.rounding = Rounding::HalfUp;
  const auto emit_box = [&](const FeatureMap& output, const View& input) {
    Matrix matrix;
    // Pooling cannot copy int32.
    matrix.loads_accumulators = input.type == DType::I32;
    matrix.kind = matrix.loads_accumulators ? Matrix::Kind::Load : Matrix::Kind::Sum;
    matrix.output = output;
    (matrix.loads_accumulators ? matrix.addend : matrix.input) = input.map();
    emit(std::move(matrix), finish);
  };
  const auto transposing = [&](const std::vector<View>& boxes) {
    FeatureMap output = boxes[0].transposed({0, 2, 1}).map();
    output.order = Order::Hcw;
    output.shape = transposed(output.shape, output.order);
    emit_box(output, boxes[1]);
  };
  if (lowerer.abilities.transposes_outputs &&
      for_each_transposing_box({out, in}, limits.extent, transposing))
    return;
  const bool is_in_parts = in.type == DType::I32 && !lowerer.abilities.loads_accumulators;
  for_each_kernel(is_in_parts ? in_narrow_parts({out, in}) : std::vector{out, in},
                  [&](const std::vector<View>& boxes) { emit_box(boxes[0].map(), boxes[1]); });
}

Vector::Operand Emitter::operand(const View& box, Scale scale, bool may_be_register) const {
  Vector::Operand result{box.map(), std::nullopt, scale};
  const Buffer& buffer = buffers_[box.buffer];
  if (may_be_register && buffer.contents && result.map.shape.elements() == 1 &&
      (box.type != DType::I32 || lowerer.abilities.has_wide_scalars) && !is_float(box.type)) {
    const auto first = buffer.contents->begin() + box.offset;
    result.constant =
        Tensor::from_bytes({box.type}, {first, first + byte_width(box.type)}).ints()[0];
    result.map = {0, box.type, Layout::Linear, {}, box.zero_point};
  }
  return result;
}

void Emitter::binary(Vector::Kind kind, const View& a, const View& b, const View& out,
                     const Finish& finish, const OperandScales& scales) {
  const bool a_leads = element_count(a.shape) >= element_count(b.shape);
  const View whole = (a_leads ? a : b).broadcast(out.shape);
  const View other = (a_leads ? b : a).broadcast(out.shape);
  for_each_kernel({out, whole, other}, [&](const std::vector<View>& boxes) {
    Vector vector;
    vector.kind = kind;
    vector.output = boxes[0].map();
    vector.lift = scales.lift;
    vector.operand_rounding = scales.rounding;
    // Of two single numbers, the constant is the one for the register.
    const bool a_may_be_register =
        !a_leads || (lowerer.abilities.has_wide_scalars && !buffers_[b.buffer].contents);
    vector.operands = {operand(boxes[a_leads ? 1 : 2], scales.a, a_may_be_register),
                       operand(boxes[a_leads ? 2 : 1], scales.b, a_leads)};
    add({std::move(vector)}, finish);
  });
}

void Emitter::unary(Vector::Kind kind, const View& in, const View& out, const Finish& finish) {
  Vector like;
  like.kind = kind;
  unary(like, in, out, finish);
}

void Emitter::unary(const Vector& like, const View& in, const View& out, const Finish& finish) {
  for_each_kernel({out, in}, [&](const std::vector<View>& boxes) {
    Vector vector = like;
    vector.output = boxes[0].map();
    vector.operands.resize(1);
    vector.operands[0].map = boxes[1].map();
    add({std::move(vector)}, finish);
  });
}

View Emitter::wide(Vector::Kind kind, const View& a, const View& b, const Finish& finish) {
  Shape shape = a.shape.size() > b.shape.size() ? a.shape : b.shape;
  const Shape& shorter = a.shape.size() > b.shape.size() ? b.shape : a.shape;
  std::transform(shorter.rbegin(), shorter.rend(), shape.rbegin(), shape.rbegin(),
                 [](int64_t x, int64_t y) { return std::max(x, y); });
  View out = temporary(DType::I32, shape);
  binary(kind, a, b, out, finish);
  return out;
}

View Emitter::wide(Vector::Kind kind, const View& a, int64_t b, const Finish& finish) {
  return wide(kind, a, a.type == DType::I32 ? number(b) : constant(a.type, {}, b), finish);
}

View Emitter::number(int64_t value) {
  const auto loaded = loaded_numbers_.find(value);
  return loaded == loaded_numbers_.end() ? constant(DType::I32, {}, value) : loaded->second;
}

void Emitter::load_numbers(const Shape& values) {
  if (lowerer.abilities.has_wide_scalars) return;
  const View all = wide(Vector::Kind::Add,
                        constant(Tensor::from_ints({DType::I32, {std::ssize(values)}}, values)),
                        constant(DType::I32, {}, 0));
  for (int64_t i = 0; i < std::ssize(values); ++i) loaded_numbers_[values[i]] = all.at(i);
}

void Emitter::rescale_wide(const View& in, Scale scale, const View& out,
                           std::optional<ops::IntRange> range) {
  const Finish finish = Finish::scaled({1, scale.shift});
  binary(Vector::Kind::Mul, in, number(scale.multiplier), out,
         range ? finish.within(*range) : finish);
}

}  // namespace tg::compiler
