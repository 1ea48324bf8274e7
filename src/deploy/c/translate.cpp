#include "deploy/c/translate.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "compiler/workload.hpp"
#include "deploy/c/cache.hpp"
#include "deploy/c/layers/layers.hpp"
#include "deploy/c_text.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/trim.hpp"
#include "graph/state.hpp"

namespace tg::c {
namespace {

/// The places of one graph's values.
class Scope {
 public:
  Scope(Unit& unit, const Graph& of, bool has_plan)
      : graph(of),
        is_planned(has_plan),
        places(graph.values.size()),
        unit_(unit),
        uses_(graph),
        planned_(is_planned ? compiler::arena_values(graph) : std::vector<bool>(places.size())) {
    for (size_t id = 0; id < places.size(); ++id) places[id].data = graph.values[id].data;
  }

  const Graph& graph;
  const bool is_planned;
  std::vector<Place> places;

  bool has_offset(ValueId id) const { return planned_[id]; }

  /// Gives a value memory of its own.
  const Place& allocate(ValueId id) {
    if (planned_[id])
      return places[id] = {Place::Kind::Tensors, graph.values[id].arena_offset.value_or(0)};
    places[id] = unit_.add_buffer(graph.type(id).bytes());
    last_readers_[places[id].at] = last_reader(id);
    return places[id];
  }

  /// Lets a value lie where another does.
  void share(ValueId id, const Place& place) {
    places[id] = place;
    if (place.kind == Place::Kind::Work && last_readers_.contains(place.at))
      last_readers_[place.at] = std::max(last_readers_[place.at], last_reader(id));
  }

  /// A node may keep its input's memory if it only reshapes, or write over an input that has ended.
  void place_outputs(int index) {
    const Node& node = graph.nodes[index];
    if (node.outputs.size() == 1 && !planned_[node.outputs[0]]) {
      if (node.as<ops::Reshape>() && !places[node.inputs[0]].is_mutable)
        return share(node.outputs[0], places[node.inputs[0]]);
      for (const ValueId id : node.inputs) {
        if (may_write_over(index, id)) return share(node.outputs[0], places[id]);
      }
    }
    for (const ValueId id : node.outputs) allocate(id);
  }

  void touch(std::span<const ValueId> ids) const {
    for (const ValueId id : ids) unit_.touch(places[id]);
  }

 private:
  int last_reader(ValueId id) const {
    return uses_.is_output[id]         ? INT_MAX
           : uses_.readers[id].empty() ? -1
                                       : uses_.readers[id].back();
  }

  bool may_write_over(int index, ValueId input) const {
    const Node& node = graph.nodes[index];
    const Place& place = places[input];
    if (!(node.traits().is_elementwise || node.as<ops::Softmax>()) || place.is_mutable ||
        place.kind != Place::Kind::Work || !last_readers_.contains(place.at) ||
        last_readers_.at(place.at) != index)
      return false;
    const TensorType& output = graph.type(node.outputs[0]);
    return std::ranges::all_of(node.inputs, [&](ValueId id) {
      return !places[id].is_at(place) ||
             (graph.type(id).dtype == output.dtype && graph.type(id).shape == output.shape);
    });
  }

  Unit& unit_;
  const Uses uses_;
  const std::vector<bool> planned_;
  /// For each buffer that this graph has made: the last node that reads a value in it.
  std::map<int64_t, int> last_readers_;
};

/// The byte with which a Scratch without an input starts.
int first_byte(const TensorType& type) { return type.dtype == DType::I8 ? zero_point_of(type) : 0; }

class Translator {
 public:
  explicit Translator(Translation& result) : result_(result), unit_(result.unit), reset_(unit_) {}

  void translate(const Graph& board, bool is_planned) {
    Scope scope(unit_, board, is_planned);
    for (const ValueId id : board.inputs) {
      result_.inputs.push_back(unit_.offset(scope.allocate(id)));
      note_write(scope, id);
    }
    // The application may change the last outputs where they lie.
    for (const ValueId id : board.outputs) {
      if (scope.has_offset(id))
        dirty_.add(board.values[id].arena_offset.value_or(0), board.type(id).bytes());
    }
    Function run(unit_);
    write_nodes(scope, run);
    unit_.tick();
    for (const ValueId id : board.outputs) result_.outputs.push_back(give(scope, id, run));
    if (result_.calls_npu) dirty_.hand_over(run);
    result_.run = run.text();
    result_.reset = reset_.text();
  }

 private:
  /// Gives the offset of an output. A constant or state is first copied to the arena.
  std::string give(const Scope& scope, ValueId id, Function& run) {
    const Place& place = scope.places[id];
    if (place.kind != Place::Kind::Constant && !place.is_mutable) return unit_.offset(place);
    const Place copy = unit_.add_buffer(scope.graph.type(id).bytes());
    run.copy(place, copy, scope.graph.type(id));
    return unit_.offset(copy);
  }

  void note_write(const Scope& scope, ValueId id) {
    const Place& place = scope.places[id];
    if (place.kind == Place::Kind::Tensors) dirty_.add(place.at, scope.graph.type(id).bytes());
  }

  void write_nodes(Scope& scope, Function& caller) {
    const Graph& graph = scope.graph;
    for (const Value& value : graph.values) {
      if (scope.is_planned && value.arena_offset) {
        result_.tensor_bytes =
            std::max(result_.tensor_bytes,
                     round_up(*value.arena_offset + value.type.bytes(), kCacheLineBytes));
      }
    }
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
      const Node& node = graph.nodes[index];
      unit_.tick();
      Layer layer(unit_, graph, node, scope.places);
      try {
        node.as<ops::Scratch>() ? write_scratch(scope, layer) : write_node(scope, index, layer);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::Unsupported) throw;
        result_.obstacles.push_back(fmt::format(
            "layer {}: {}. Replace the layer, or cut it off with --outputs if it comes last",
            quote(node.layer()), error.what()));
      }
      scope.touch(node.inputs);
      scope.touch(node.outputs);
      result_.inexact_layers += layer.is_inexact;
      if (layer.is_empty()) continue;
      std::string statement = caller.call(
          layer, "layer", fmt::format("{} {}", node.op->name(), c_string(node.layer())));
      if (nesting_ == 0) note_step(scope, index, std::move(statement));
    }
  }

  void note_step(const Scope& scope, size_t index, std::string statement) {
    const Node& node = scope.graph.nodes[index];
    Step step{index, std::move(statement)};
    if (const Place place = node.outputs.empty() ? Place() : scope.places[node.outputs[0]];
        place.kind != Place::Kind::Constant && !place.is_mutable)
      step.output = unit_.offset(place);
    if (node.as<ops::Delegate>()) step.npu_call = last_npu_call_;
    step.is_exact = result_.inexact_layers == 0;
    result_.steps.push_back(std::move(step));
  }

  void write_node(Scope& scope, int index, Layer& layer) {
    const Graph& graph = scope.graph;
    const Node& node = layer.node;
    scope.place_outputs(index);
    if (node.as<ops::Delegate>()) return write_npu_call(scope, layer);
    if (const auto* choice = node.as<ops::If>()) {
      write_if(scope, *choice, layer);
    } else if (const auto* loop = node.as<ops::Loop>()) {
      write_loop(scope, *loop, layer);
    } else if (const auto why =
                   node.op->obstacle(graph.types(node.inputs), graph.types(node.outputs))) {
      unsupported("{}", *why);
    } else if (node.as<ops::WriteState>()) {
      layer.copy(scope.places[node.inputs[1]], scope.places[node.inputs[0]], layer.in());
    } else if (node.as<ops::ReadState>() || node.as<ops::Reshape>() || node.as<ops::Trim>()) {
      layer.copy(scope.places[node.inputs[0]], scope.places[node.outputs[0]], layer.out());
    } else if (!gives_nothing(graph, node)) {
      const std::array writers{write_elementwise, write_movement,  write_product,
                               write_reduction,   write_selection, write_recurrent};
      if (std::ranges::none_of(writers, [&](const auto write) { return write(layer); }))
        unsupported("{} has no kernel in C", node.op->name());
    }
    for (const ValueId id : node.outputs) note_write(scope, id);
    for (const ValueId id : node.inputs) {
      if (scope.places[id].is_mutable && !node.as<ops::ReadState>()) note_write(scope, id);
    }
  }

  /// Only the outermost graph's state lasts from one inference to the next.
  void write_scratch(Scope& scope, Layer& layer) {
    const Node& node = layer.node;
    const ValueId id = node.outputs[0];
    const TensorType& type = layer.out();
    Place& place = scope.places[id];
    const auto is_npus = [&](const Node& reader) {
      return reader.as<ops::Delegate>() && std::ranges::count(reader.inputs, id) > 0;
    };
    if (!is_state(node) && std::ranges::any_of(scope.graph.nodes, is_npus)) return;
    const bool lasts = is_state(node) && nesting_ == 0;
    place = lasts && !scope.has_offset(id) ? unit_.add_state(type.bytes()) : scope.allocate(id);
    place.is_mutable = true;
    if (lasts && scope.has_offset(id))
      return result_.npu_states.push_back({place.at, type.bytes(), first_byte(type)});
    note_write(scope, id);
    if (starts_by_default(scope.graph, node)) {
      if (type.bytes() == 0) return;
      return (lasts ? reset_ : layer)
          .line("memset({}, {}, {});", unit_.address(place, type.dtype), first_byte(type),
                type.bytes());
    }
    const Place& first = scope.places[node.inputs[0]];
    if (!lasts || first.data) return (lasts ? reset_ : layer).copy(first, place, type);
    const std::string has_started = '*' + unit_.address(unit_.add_state(1), DType::U8);
    reset_.line("{} = 0;", has_started);
    layer.block(fmt::format("if (!{})", has_started), [&] { layer.copy(first, place, type); });
    layer.line("{} = 1;", has_started);
  }

  void write_npu_call(const Scope& scope, Layer& layer) {
    using namespace ops::npu_operand;
    const Graph& graph = scope.graph;
    const Node& node = layer.node;
    Fields fields{{"tensor_bytes", graph.type(npu_input(node, kArena)).bytes()},
                  {"fast_memory_bytes", layer.in(kFastScratch).bytes()}};
    const auto add = [&](const char* name, const char* size, const Value& value, Section section) {
      fields.emplace_back(name, unit_.array({{DType::U8}, value.data}, section));
      fields.emplace_back(size, value.type.bytes());
    };
    add("commands", "command_bytes", graph.values[node.inputs[ops::Delegate::kProgram]],
        Section::Commands);
    add("constants", "constant_bytes", graph.values[npu_input(node, kConstants)], Section::Npu);
    if (const Value* fast = fast_constants_of(graph, node))
      add("fast_constants", "fast_constant_bytes", *fast, Section::FastNpu);
    result_.calls_npu = true;
    unit_.use("tg_npu.h");
    const std::string call = layer.record("tg_npu_call", fields);
    last_npu_call_ = Literal(fields).text;
    dirty_.hand_over(layer);
    layer.fail_if(fmt::format("tg_call_npu({}, arena + TENSORS) != 0", call), "NPU_FAILED");
    CacheLines written;
    for (const ValueId id : node.outputs) written.add(scope.places[id].at, graph.type(id).bytes());
    for (const ValueId id : node.inputs) {
      if (scope.places[id].is_mutable) written.add(scope.places[id].at, graph.type(id).bytes());
    }
    written.take_back(layer);
  }

  /// Writes the nodes of a branch or a body, whose inputs come from `arguments`.
  Scope write_inner(const Graph& graph, bool is_planned, std::span<const Place> arguments,
                    Layer& layer) {
    Scope scope(unit_, graph, is_planned);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const ValueId id = graph.inputs[i];
      if (!is_planned) {
        scope.share(id, arguments[i]);
        continue;
      }
      layer.copy(arguments[i], scope.allocate(id), graph.type(id));
      note_write(scope, id);
    }
    result_.nesting = std::max(result_.nesting, ++nesting_);
    write_nodes(scope, layer);
    --nesting_;
    unit_.tick();
    return scope;
  }

  static std::vector<Place> places_of(const Scope& scope, std::span<const ValueId> ids) {
    std::vector<Place> places;
    for (const ValueId id : ids) places.push_back(scope.places[id]);
    return places;
  }

  void write_if(const Scope& outer, const ops::If& op, Layer& layer) {
    const Node& node = layer.node;
    const std::vector<Place> arguments = places_of(outer, std::span(node.inputs).subspan(1));
    const auto write_branch = [&](const Graph& branch) {
      const Scope scope = write_inner(branch, outer.is_planned, arguments, layer);
      for (size_t i = 0; i < node.outputs.size(); ++i)
        layer.copy(scope.places[branch.outputs[i]], outer.places[node.outputs[i]], layer.out(i));
    };
    CacheLines other = dirty_;
    layer.block(fmt::format("if ({}[0])", layer.x()), [&] { write_branch(*op.then_graph); });
    std::swap(dirty_, other);
    layer.block("else", [&] { write_branch(*op.else_graph); });
    dirty_.add(other);
  }

  /// The carried values live in the Loop's outputs, and the iteration in its count.
  void write_loop(const Scope& outer, const ops::Loop& op, Layer& layer) {
    const Node& node = layer.node;
    const size_t last = node.outputs.size() - 1;
    const size_t carried = op.carried;
    std::vector<Place> arguments = places_of(outer, std::span(node.inputs).subspan(1));
    arguments[0] = outer.places[node.outputs[last]];
    for (size_t i = 0; i < carried; ++i) {
      layer.copy(arguments[i + 1], outer.places[node.outputs[i]], layer.out(i));
      arguments[i + 1] = outer.places[node.outputs[i]];
    }
    for (size_t i = carried; i <= last; ++i) {
      if (layer.out(i).bytes() > 0)
        layer.line("memset({}, 0, {});", layer.y(i), layer.out(i).bytes());
    }
    const std::optional<Place> outer_total = total_iterations_;
    if (!outer_total) total_iterations_ = unit_.add_buffer(sizeof(int32_t));
    const std::string total = layer.pointer(*total_iterations_, DType::I32, "total", true);
    if (!outer_total) layer.line("*{} = 0;", total);
    const std::string count = layer.y(last);
    layer.block(fmt::format("for (int goes_on = *{} != 0; goes_on && *{} < (int64_t)*{}; ++*{})",
                            layer.x(1), count, layer.x(0), count),
                [&] {
                  layer.fail_if(fmt::format("++*{} > {}", total, ops::kMaxIterations),
                                "TOO_MANY_ITERATIONS");
                  if (last > carried)
                    layer.fail_if(fmt::format("*{} == {}", count, op.rows), "TOO_MANY_ITERATIONS");
                  const Scope body = write_inner(*op.body, false, arguments, layer);
                  end_iteration(body, std::span(arguments).subspan(1, carried), layer);
                });
    unit_.touch(*total_iterations_);
    total_iterations_ = outer_total;
  }

  void end_iteration(const Scope& body, std::span<const Place> carried, Layer& layer) {
    const Graph& graph = body.graph;
    std::vector<Place> results = places_of(body, graph.outputs);
    layer.line("goes_on = *{} != 0;",
               layer.pointer(results[0], graph.type(graph.outputs[0]).dtype, "test", false));
    for (size_t i = carried.size() + 1; i < results.size(); ++i) {
      const TensorType& row = graph.type(graph.outputs[i]);
      if (row.bytes() == 0) continue;
      layer.line("memcpy(&{}[*{} * {}], {}, {});", layer.y(i - 1), layer.y(results.size() - 1),
                 row.elements(), unit_.address(results[i], row.dtype), row.bytes());
    }
    // A body may hand one carried value on as another, so such a one is first put aside.
    for (size_t i = 0; i < carried.size(); ++i) {
      Place& next = results[i + 1];
      const auto is_next = [&](const Place& place) { return place.is_at(next); };
      if (std::ranges::none_of(carried.first(i), is_next)) continue;
      const Place aside = unit_.add_buffer(layer.out(i).bytes());
      layer.copy(std::exchange(next, aside), aside, layer.out(i));
    }
    for (size_t i = 0; i < carried.size(); ++i)
      layer.copy(results[i + 1], carried[i], layer.out(i));
  }

  Translation& result_;
  Unit& unit_;
  Function reset_;
  /// What the CPU has written among the NPU's tensors since the last call.
  CacheLines dirty_;
  int nesting_ = 0;
  std::string last_npu_call_;
  /// Within a loop: the count of the iterations of the outermost one, and of all within it.
  std::optional<Place> total_iterations_;
};

}  // namespace

Translation translate(const Graph& board, bool is_planned, std::string macro_prefix) {
  Translation result{Unit(std::move(macro_prefix))};
  Translator(result).translate(board, is_planned);
  result.unit.plan();
  return result;
}

}  // namespace tg::c
