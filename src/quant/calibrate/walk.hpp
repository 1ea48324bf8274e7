#pragma once

#include <map>

#include "quant/calibrate/runner.hpp"

// Runs a graph piece by piece, with many samples abreast.
namespace tg::quant {

/// A measure of the time that a node takes, in multiply-accumulates.
double work_of(const Graph& graph, const Node& node);

/// The work of all nodes of the graph.
double work_of(const Graph& graph);

/// Some nodes of a graph as a graph of their own. What they read from variables becomes an input,
/// and they write none.
struct Excerpt {
  Excerpt(const Graph& whole, std::span<const Node> nodes, std::span<const ValueId> outputs);

  Graph graph;
  std::vector<ValueId> inputs;  ///< What its inputs are in the whole.
};

/// Whether a Walk can take the graph. It cannot take state that a layer changes in place.
bool can_walk(const Graph& graph);

/// Goes through a graph's nodes with many samples abreast. It keeps only the values that later
/// nodes read. What a step reads from variables is found first, by running its sequence.
class Walk {
 public:
  /// How many samples a walk through this float graph has memory for.
  static int64_t width(const Graph& graph);

  /// Nodes that it has not passed may get other constants.
  Walk(const Graph& graph, const Samples& samples, const Machine& machine);

  const Graph& graph() const { return graph_; }
  int64_t count() const { return count_; }
  const Machine& machine() const { return machine_; }
  size_t position() const { return position_; }

  /// Runs the nodes before index `node`.
  void advance_to(size_t node);
  /// A value that has been computed, and that a node at or after position() reads or the graph
  /// gives.
  const Batch& at(ValueId id) const { return live_.at(id); }
  /// Whether that holds for the value once the nodes before index `node` have run.
  bool is_needed_from(ValueId id, size_t node) const { return needed_until_[id] > node; }

 private:
  const Graph& graph_;
  int64_t count_;
  const Machine& machine_;
  std::vector<size_t> needed_until_;
  size_t position_ = 0;
  std::map<ValueId, Batch> live_;
};

/// Measures what a change to one value does to the results that follow from it.
class Probe {
 public:
  using Change = std::function<Tensor(int64_t sample)>;

  /// `id` is one that `walk` holds, and `walk` must stay where it is. The probe follows the value
  /// to the graph's outputs, but stops where floats become decisions or state, and once it is past
  /// a layer with weights and has spent `most_work` on a sample. It also stops after `most_nodes`,
  /// or a few dozen if that is more, so that probing every value takes time linear in the graph.
  Probe(const Walk& walk, ValueId id, double most_work, size_t most_nodes);

  /// The sum of Noise::ratio() over the values at which the probe stops.
  double harm(const Change& change);

 private:
  std::vector<Batch> run(const Change& change);

  const Walk& walk_;
  ValueId id_;
  bool counts_itself_ = false;
  std::vector<ValueId> inputs_;
  std::optional<Runner> runner_;
  std::vector<Batch> wanted_;
};

}  // namespace tg::quant
