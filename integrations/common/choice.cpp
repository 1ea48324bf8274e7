#include "common/choice.hpp"

#include <algorithm>
#include <utility>

#include "tensorglass/option_text.hpp"

namespace tensorglass::hosts {
namespace {

using Kind = HostGraph::Node::Kind;

/// What `inspect` says of all the layers that have one name.
struct Verdict {
  bool is_substantial = false;  ///< At least one of the layers does more than move or convert data.
  std::string reason;

  void add(const Layer& row) {
    const std::string& op = row.op;
    // Importers and the quantiser insert these operators around a layer, under its name.
    const bool only_moves = op == "Convert" || op == "Transpose" || op == "Reshape";
    if (only_moves && is_substantial) return;
    if (!only_moves && !std::exchange(is_substantial, true)) reason.clear();
    if (op == "Trim") reason = "the size of its result depends on the data";
    if (reason.empty() && row.place == Layer::Place::Cpu) reason = row.reason;
  }
};

class Chooser {
 public:
  Chooser(const HostGraph& graph, const Settings& settings)
      : graph_(graph),
        settings_(settings),
        producers_(graph.producers()),
        readers_(graph.values.size()),
        is_constant_(graph.nodes.size()),
        does_work_(graph.nodes.size()) {
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
      const HostGraph::Node& node = graph.nodes[index];
      reasons_.push_back(node.obstacle);
      for (const int id : node.inputs) readers_[id].push_back(index);
      is_constant_[index] = std::ranges::all_of(node.inputs, [&](int id) {
        return graph.values[id].is_constant ||
               (producers_[id] >= 0 && is_constant_[producers_[id]]);
      });
    }
  }

  Choice run() && {
    if (std::ranges::count(graph_.nodes, Kind::Compiled, &HostGraph::Node::kind) > 0) {
      take_compiled();
    } else {
      ask_target();
      keep_named();
    }
    std::vector<std::vector<int>> parts;
    do {
      follow_neighbours();
      parts = in_phases();
    } while (drop_unfit(parts));
    return {std::move(parts), std::move(reasons_)};
  }

 private:
  bool is_ours(int node) const { return node >= 0 && reasons_[node].empty(); }

  void leave(int node, const std::string& reason) {
    if (is_ours(node)) reasons_[node] = reason;
  }

  std::vector<int> ours() const {
    std::vector<int> all;
    for (int index = 0; index < std::ssize(reasons_); ++index) {
      if (is_ours(index)) all.push_back(index);
    }
    return all;
  }

  std::vector<int> readers_of(int node) const {
    std::vector<int> all;
    for (const int id : graph_.nodes[node].outputs)
      all.insert(all.end(), readers_[id].begin(), readers_[id].end());
    return all;
  }

  void take_compiled() {
    for (const int index : ours()) {
      does_work_[index] = graph_.nodes[index].kind == Kind::Compiled;
      if (!does_work_[index]) leave(index, "the model's compiler left it on the CPU");
    }
  }

  Summary inspected(std::span<const int> nodes, const Options& options) const {
    return model_of(graph_.model(nodes, graph_.ports_of(nodes)), "graph").inspect(options);
  }

  /// Tries each node alone, with the nodes that make its constants.
  void leave_unreadable() {
    for (const int index : ours()) {
      std::vector<int> nodes{index};
      for (const int id : graph_.nodes[index].inputs) {
        if (is_ours(producers_[id]) && is_constant_[producers_[id]] &&
            std::ranges::count(nodes, producers_[id]) == 0)
          nodes.push_back(producers_[id]);
      }
      std::ranges::sort(nodes);
      try {
        inspected(nodes, {.threads = 1});
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::Internal) throw;
        leave(index, error.what());
      }
    }
  }

  /// A partition's calibration samples come from running all the nodes before it.
  void leave_uncalibrated() {
    for (const int index : ours()) {
      for (const int id : graph_.nodes[index].inputs) {
        if (producers_[id] >= 0 && !is_ours(producers_[id]))
          leave(index,
                "it cannot be calibrated behind a node that Tensorglass cannot compute; quantise "
                "the model first");
      }
    }
  }

  void ask_target() {
    const Options& given = settings_.options;
    Options options{.target = given.target,
                    .all_on_npu = given.all_on_npu,
                    .threads = given.threads,
                    .approximate = given.approximate,
                    .quantising = given.quantising,
                    .settings = given.settings};
    // These options need calibration samples, which only the partitions get.
    options.quantising.recipe_path.clear();
    options.quantising.plain = false;
    const auto attempt = [&] {
      if (!given.calibration_path.empty()) leave_uncalibrated();
      if (const std::vector<int> nodes = ours(); !nodes.empty())
        take_verdicts(inspected(nodes, options));
    };
    try {
      attempt();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Internal) throw;
      leave_unreadable();
      attempt();
    }
  }

  void take_verdicts(const Summary& summary) {
    std::map<std::string, Verdict> verdicts;
    for (const Layer& row : summary.layers) {
      verdicts[row.name].add(row);
      for (const std::string& name : row.folded) verdicts[name].add(row);
    }
    for (const int index : ours()) {
      const HostGraph::Node& node = graph_.nodes[index];
      if (node.kind != Kind::Plain) continue;
      const Verdict& verdict = verdicts[node.name];
      does_work_[index] = verdict.is_substantial;
      leave(index, verdict.reason);
    }
  }

  void keep_named() {
    for (const std::string& name : settings_.on_host) {
      const auto node = std::ranges::find(graph_.nodes, name, &HostGraph::Node::name);
      const auto value = std::ranges::find(graph_.values, name, &HostGraph::Value::name);
      const int index = node != graph_.nodes.end() ? static_cast<int>(node - graph_.nodes.begin())
                        : value != graph_.values.end() ? producers_[value - graph_.values.begin()]
                                                       : -1;
      if (index >= 0) {
        reasons_[index] = "on_cpu names it";
        continue;
      }
      std::vector<std::string> known;
      for (const HostGraph::Node& one : graph_.nodes) known.push_back(one.name);
      throw Error(
          ErrorKind::BadInput,
          "on_cpu names '" + name + "', which is no node of the graph" + did_you_mean(name, known));
    }
  }

  /// A node that only prepares an operand goes with its readers, and one that encodes a result with
  /// its producer.
  void follow_neighbours() {
    const std::vector<int> nodes = ours();
    const auto is_taken = [&](int node) { return is_ours(node); };
    for (const int index : nodes) {
      const HostGraph::Node& node = graph_.nodes[index];
      const int producer = node.inputs.empty() ? -1 : producers_[node.inputs[0]];
      const bool follows = node.kind == Kind::Quantise ||
                           (node.kind == Kind::Dequantise && readers_of(index).empty());
      if (follows && producer >= 0 && !is_ours(producer))
        leave(index, "it goes with the node before it");
    }
    for (auto index = nodes.rbegin(); index != nodes.rend(); ++index) {
      const std::vector<int> readers = readers_of(*index);
      if (feeds(*index) && !readers.empty() && std::ranges::none_of(readers, is_taken))
        leave(*index, "it goes with the node after it");
    }
  }

  bool feeds(int index) const {
    const HostGraph::Node& node = graph_.nodes[index];
    return (is_constant_[index] && node.kind != Kind::Compiled) || node.kind == Kind::Dequantise ||
           (node.kind == Kind::Quantise && producers_[node.inputs.at(0)] < 0);
  }

  /// Phases alternate between the host and us, and each node takes the first that its operands
  /// allow.
  std::vector<std::vector<int>> in_phases() const {
    std::vector<size_t> phases(reasons_.size());
    for (int index = 0; index < std::ssize(phases); ++index) {
      size_t& phase = phases[index];
      for (const int id : graph_.nodes[index].inputs) {
        if (producers_[id] >= 0) phase = std::max(phase, phases[producers_[id]]);
      }
      if ((phase % 2 == 1) != is_ours(index)) ++phase;
    }
    for (int index = static_cast<int>(phases.size()); index-- > 0;) {
      if (!is_ours(index) || !feeds(index)) continue;
      size_t latest = SIZE_MAX;
      for (const int reader : readers_of(index))
        latest = std::min(latest, phases[reader] - (is_ours(reader) ? 0 : 1));
      if (latest != SIZE_MAX) phases[index] = latest;
    }
    std::vector<std::vector<int>> parts(phases.empty() ? 0 : std::ranges::max(phases) + 1);
    for (const int index : ours()) parts[phases[index]].push_back(index);
    std::erase_if(parts, [](const std::vector<int>& part) { return part.empty(); });
    return parts;
  }

  /// Returns whether it has left any node to the host.
  bool drop_unfit(const std::vector<std::vector<int>>& parts) {
    const size_t before = ours().size();
    for (const std::vector<int>& part : parts) {
      const Ports ports = graph_.ports_of(part);
      if (ports.outputs.empty() ||
          std::ranges::none_of(part, [&](int index) { return does_work_[index]; })) {
        for (const int index : part)
          leave(index, "it only moves or converts data, between nodes of the host");
      }
      for (const int id : ports.inputs) {
        if (!graph_.values[id].is_index || producers_[id] < 0) continue;
        for (const int reader : readers_[id]) {
          if (graph_.nodes[reader].kind != Kind::Compiled &&
              std::ranges::binary_search(part, reader))
            leave(reader, "it takes indices or a shape from a node of the host");
        }
      }
    }
    return ours().size() < before;
  }

  const HostGraph& graph_;
  const Settings& settings_;
  std::vector<int> producers_;  ///< These two lists are by value.
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_constant_;  ///< These three lists are by node.
  std::vector<bool> does_work_;
  std::vector<std::string> reasons_;
};

}  // namespace

Choice choose(const HostGraph& graph, const Settings& settings) {
  return Chooser(graph, settings).run();
}

}  // namespace tensorglass::hosts
