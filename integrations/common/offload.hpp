#pragma once

#include <mutex>

#include "common/choice.hpp"
#include "tensorglass/session.hpp"

namespace tensorglass::hosts {

using Shapes = std::vector<std::vector<int64_t>>;

/// A partition of a host's graph, as a model of its own. It outlives the host's graph, and may be
/// called from many threads.
class Part {
 public:
  /// The partition's inputs and outputs, in the order of its signature.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Ports ports;

  /// Compiles the partition now, unless its shapes are dynamic.
  void open();
  /// Compiles the partition for these input shapes, if that has not been done.
  std::shared_ptr<const Signature> prepare(const Shapes& shapes);
  /// prepare() must come first, and each input must state its shape.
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
  /// `nodes` are in ascending order. They are one of parts(), or come from the host's own
  /// partitioning of the same nodes.
  std::shared_ptr<Part> cut(std::span<const int> nodes);
  /// Writes the report's list of nodes, and returns a sentence for the host's log.
  std::string finish() const;
  bool leaves_any() const;

 private:
  std::vector<Array> samples_for(const Ports& ports, const std::string& name) const;

  const HostGraph& graph_;
  const Settings& settings_;
  Choice choice_;
  std::vector<int> part_of_;  ///< Each node's partition, counted from 1. The host's nodes have 0.
  int part_count_ = 0;
};

}  // namespace tensorglass::hosts
