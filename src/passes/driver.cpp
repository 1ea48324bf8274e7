#include "passes/driver.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/poll.hpp"
#include "graph/nested.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/trim.hpp"

namespace tg::passes {
namespace {

/// More patches than this for each node mean that rewrites undo each other.
constexpr int64_t kMaxPatchesPerNode = 10000;

/// Takes the nodes out of a graph, and puts them back one by one, patched or as they were. A
/// patch's nodes are next in line, so a chain of rewrites takes one sweep.
class Sweep final : public View {
 public:
  explicit Sweep(Graph& graph) : graph_(graph), links_(graph.values.size()) {
    for (const ValueId id : graph.inputs) links_[id].is_input = true;
    for (const ValueId id : graph.outputs) {
      links_[id].is_output = true;
      ++links_[id].uses;
    }
    enqueue(std::exchange(graph.nodes, {}));
  }

  const Value& value(ValueId id) const override { return graph_.values[id]; }
  ValueId value_count() const override { return static_cast<ValueId>(graph_.values.size()); }
  int64_t use_count(ValueId id) const override { return links_[id].uses; }
  bool is_input(ValueId id) const override { return links_[id].is_input; }
  bool is_output(ValueId id) const override { return links_[id].is_output; }

  const Node* producer(ValueId id) const override {
    const std::optional<size_t> index = links_[id].producer;
    return index ? &graph_.nodes[*index] : nullptr;
  }

  std::vector<const Node*> earlier_readers(ValueId id) const override {
    std::vector<const Node*> nodes;
    for (const size_t index : links_[id].readers) {
      if (graph_.nodes[index].op) nodes.push_back(&graph_.nodes[index]);
    }
    return nodes;
  }

  std::optional<Node> next() {
    if (waiting_.empty()) return std::nullopt;
    Node node = std::move(waiting_.back());
    waiting_.pop_back();
    for (ValueId& id : node.inputs) id = current(id);
    return node;
  }

  /// A Foreign node may write to a Scratch, so reads of one cannot move in time.
  bool is_pinned(const Node& node) const {
    return node.as<ops::Foreign>() || node.as<ops::Scratch>() || node.as<ops::Custom>() ||
           node.as<ops::Trim>() ||
           std::any_of(node.inputs.begin(), node.inputs.end(),
                       [&](ValueId id) { return links_[id].is_scratch; });
  }

  void keep(Node node) {
    const size_t index = graph_.nodes.size();
    if (is_pinned(node)) {
      for (const ValueId id : node.outputs) links_[id].is_scratch = node.as<ops::Scratch>();
    } else {
      for (const ValueId id : node.inputs) links_[id].readers.push_back(index);
      for (const ValueId id : node.outputs) links_[id].producer = index;
    }
    graph_.nodes.push_back(std::move(node));
  }

  /// Rewriting a copy from an input or output to another output would only bring the copy back.
  bool is_copy_between_ports(const Node& node) const {
    return node.as<ops::Reshape>() && !is_constant(node.inputs[0]) &&
           type(node.inputs[0]) == type(node.outputs[0]) &&
           needs_copy(node.outputs[0], node.inputs[0]);
  }

  void apply(const Node& node, Patch patch) {
    const ValueId first_new = value_count();
    for (Value& added : patch.values) graph_.values.push_back(std::move(added));
    links_.resize(graph_.values.size());
    share_dequantised_weights(patch, first_new);
    for (const Node& added : patch.nodes) {
      added.op->verify(graph_.types(added.inputs), graph_.types(added.outputs));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId old = node.outputs[i];
      if (use_count(old) == 0) continue;
      TG_ASSERT(i < patch.results.size() && type(patch.results[i]) == type(old));
      const ValueId result = patch.results[i];
      if (is_constant(result)) {
        graph_.values[old].data = value(result).data;
        graph_.values[old].origin = value(result).origin;
      } else if (needs_copy(old, result)) {
        auto copy = std::make_shared<ops::Reshape>();
        copy->shape = type(old).shape;
        patch.nodes.push_back({std::move(copy), {result}, {old}, node.sources});
      } else {
        forward(old, result, /*takes_name=*/result >= first_new || is_output(old));
      }
    }
    enqueue(std::move(patch.nodes));
    release(node.inputs);
  }

  void finish() {
    std::erase_if(graph_.nodes, [](const Node& node) { return node.op == nullptr; });
    for (ValueId& id : graph_.outputs) id = current(id);
    drop_unused_values(graph_);
  }

 private:
  struct Links {
    /// Indices of nodes that were put back and may be changed.
    std::optional<size_t> producer;
    std::vector<size_t> readers;
    std::optional<ValueId> replacement;
    int64_t uses = 0;
    bool is_input = false;
    bool is_output = false;
    bool is_scratch = false;
  };

  /// A value has one name, so it cannot be two of the graph's inputs and outputs.
  bool needs_copy(ValueId old, ValueId result) const {
    return is_output(old) && (is_input(result) || is_output(result));
  }

  /// The steps of an unrolled layer read the same stored weights, and get one float copy of them.
  void share_dequantised_weights(Patch& patch, ValueId first_new) {
    for (Node& added : patch.nodes) {
      for (ValueId& id : added.inputs) {
        const Value& own = value(id);
        if (id < first_new || !own.origin) continue;
        ValueId& known = dequantised_.try_emplace(own.origin->storage, id).first->second;
        const Value& other = value(known);
        const bool is_same = other.is_constant() && other.type == own.type &&
                             other.origin->type == own.origin->type && *other.data == *own.data;
        if (!is_same) known = id;
        // The copy keeps its id, but not its memory.
        graph_.values[id].data = value(known).data;
        id = known;
      }
    }
  }

  ValueId current(ValueId id) {
    ValueId last = id;
    while (links_[last].replacement) last = *links_[last].replacement;
    if (last != id) links_[id].replacement = last;
    return last;
  }

  void forward(ValueId old, ValueId result, bool takes_name) {
    if (takes_name) graph_.values[result].name = value(old).name;
    if (is_output(old)) graph_.values[result].open_axes = value(old).open_axes;
    links_[old].replacement = result;
    links_[result].uses += std::exchange(links_[old].uses, 0);
    links_[result].is_output |= is_output(old);
  }

  void enqueue(std::vector<Node> nodes) {
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      for (const ValueId id : node->inputs) ++links_[id].uses;
      waiting_.push_back(std::move(*node));
    }
  }

  /// Takes one use from each value, and removes the nodes that nothing needs any more.
  void release(std::vector<ValueId> ids) {
    const auto is_unused = [&](ValueId id) { return use_count(id) == 0; };
    while (!ids.empty()) {
      const ValueId id = ids.back();
      ids.pop_back();
      if (--links_[id].uses > 0) continue;
      graph_.values[id].data.reset();  // Old weights would pile up until the sweep ends.
      if (!links_[id].producer) continue;
      Node& node = graph_.nodes[*links_[id].producer];
      if (!std::all_of(node.outputs.begin(), node.outputs.end(), is_unused)) continue;
      ids.insert(ids.end(), node.inputs.begin(), node.inputs.end());
      node = {};
    }
  }

  Graph& graph_;
  std::vector<Links> links_;
  /// The next node is last.
  std::vector<Node> waiting_;
  /// The float constants that patches added, by the storage of their origin.
  std::map<std::shared_ptr<TensorBytes>, ValueId> dequantised_;
};

class Driver {
 public:
  Driver(Graph& graph, const DriverOptions& options) : graph_(graph), options_(options) {}

  void run(const Pass& pass) {
    limit_ = total_ + kMaxPatchesPerNode * (std::ssize(graph_.nodes) + 1);
    for (int64_t before = -1; before != total_;) {
      before = total_;
      Sweep sweep(graph_);
      while (std::optional<Node> node = sweep.next()) {
        if (!try_rewrites(pass, sweep, *node)) sweep.keep(std::move(*node));
      }
      sweep.finish();
    }
    try {
      verify(graph_);
    } catch (const Error& error) {
      throw Error(ErrorKind::Internal, fmt::format("internal error: pass '{}' broke the graph: {}",
                                                   pass.name, error.what()));
    }
  }

  const PatchCounts& counts() const { return counts_; }

 private:
  bool try_rewrites(const Pass& pass, Sweep& sweep, const Node& node) {
    if (total_ == options_.stop_after || sweep.is_pinned(node) || sweep.is_copy_between_ports(node))
      return false;
    for (const Rewrite& rewrite : pass.rewrites) {
      if (std::ranges::count(options_.without, rewrite.name) > 0) continue;
      std::optional<Patch> patch = rewrite.function(sweep, node);
      if (!patch) continue;
      ++counts_[std::string(rewrite.name)];
      ++total_;
      poll_caller();
      TG_ASSERT(total_ < limit_);
      const auto line = [&] {
        return fmt::format("patch {}: {} at {}", total_, rewrite.name, describe(node));
      };
      if (options_.log) options_.log(line());
      in_context(line, [&] { sweep.apply(node, std::move(*patch)); });
      return true;
    }
    return false;
  }

  Graph& graph_;
  const DriverOptions& options_;
  PatchCounts counts_;
  int64_t total_ = 0;
  int64_t limit_ = 0;
};

}  // namespace

PatchCounts run_passes(Graph& graph, std::span<const Pass> passes, const DriverOptions& options) {
  if (has_npu_calls(graph)) return {};
  for (Value& value : graph.values) value.arena_offset.reset();
  for (Node& node : graph.nodes) {
    if (subgraphs(*node.op).empty()) continue;
    node.op =
        with_changed_subgraphs(*node.op, [&](Graph& inner) { run_passes(inner, passes, options); });
  }
  Driver driver(graph, options);
  for (const Pass& pass : passes) driver.run(pass);
  return driver.counts();
}

}  // namespace tg::passes
