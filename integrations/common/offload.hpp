#pragma once

#include <mutex>

#include "common/choice.hpp"
#include "tensorglass/session.hpp"

namespace tensorglass::hosts {

using Shapes = std::vector<std::vector<int64_t>>;

/// Some of a host's nodes as a model of ours. It outlives the host's graph, and may be called from
/// many threads.
class Part {
 public:
  /// Its inputs and outputs, in the order of the signature's.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Ports ports;

  /// Compiles it now, unless its shapes are open.
  void open();
  /// Compiles it for these shapes of its inputs, if that has not been done.
  std::shared_ptr<const Signature> prepare(const Shapes& shapes);
  /// After prepare(). Each input has its shape.
  void run(std::span<const Input> from, std::span<const Output> to);

 private:
  friend class Offload;

  Session& session(const Shapes& shapes);

  std::string path_;  ///< The name of the model in the options.
  std::string report_path_;
  Options options_;
  bool is_open_ = false;
  std::mutex mutex_;
  std::optional<Session> session_;
};

/// One graph's division between the host and us. The arguments must outlive it.
class Offload {
 public:
  Offload(const HostGraph& graph, const Settings& settings);

  const std::vector<std::vector<int>>& parts() const { return choice_.parts; }
  /// `nodes` ascend. They are one of parts(), or the host's own division of the same nodes.
  std::shared_ptr<Part> cut(std::span<const int> nodes);
  /// Writes the report's list of nodes, and returns a sentence for the host's log.
  std::string finish() const;
  bool leaves_any() const;

 private:
  std::vector<Array> samples_for(const Ports& ports, const std::string& name) const;

  const HostGraph& graph_;
  const Settings& settings_;
  Choice choice_;
  std::vector<int> part_of_;  ///< By node, from 1; 0 for the host.
  int part_count_ = 0;
};

}  // namespace tensorglass::hosts
