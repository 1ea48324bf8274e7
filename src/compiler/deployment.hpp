#pragma once

#include <set>

#include "base/file.hpp"
#include "base/math.hpp"
#include "legalise/legalise.hpp"

namespace tg {

/// What the user says of the layers that stay on the host.
struct HostOptions {
  /// Layers that stay on the CPU although the NPU could take them.
  std::vector<std::string> on_cpu;
  /// Operators that the firmware brings kernels for, and that therefore stay as they are.
  std::vector<std::string> own_kernels;
  /// The operators of nodes that the application computes, told apart by their owners.
  std::set<std::shared_ptr<const Op>, std::owner_less<>> off_board;
};

/// The software around the NPU: what it computes, what it costs in RAM and flash, and which files
/// it needs. Each has a folder in src/deploy, and a line in src/pipeline/catalogue.cpp. The
/// defaults are those of our own runtime, which needs nothing but the package.
class Deployment {
 public:
  struct Traits {
    /// The name of an interpreter that takes memory from the arena; empty if there is none.
    std::string_view interpreter;
    int64_t arena_alignment = 1;
    /// The fast scratch lies over the arena until the driver moves it to its own memory.
    bool overlays_fast_scratch = false;
    bool widens_halves = false;  ///< It computes float16 in float32.
  };

  Deployment() : traits() {}
  explicit Deployment(const Traits& own) : traits(own) {}
  virtual ~Deployment() = default;

  const Traits traits;

  /// Makes a quantised model what the host will compute: it rewrites the nodes that neither the NPU
  /// nor the host can run, and gives the host's nodes its arithmetic.
  virtual std::vector<legalise::Applied> legalise(Graph&, const Target&, const HostOptions&) const {
    return {};
  }
  /// A line for each node that the host cannot run, with a remedy. `board` has only the host's
  /// nodes and delegates.
  virtual std::vector<std::string> obstacles(const Graph& /*board*/,
                                             std::span<const std::string> /*own_kernels*/) const {
    return {};
  }
  /// Replaces each node by the operators that the host runs for it, so that all get memory.
  virtual void expand(Graph&) const {}
  /// For a node that the NPU could take. Nothing if the host cannot give the same results.
  virtual std::optional<double> host_cycles(const Graph& board, const Node& node,
                                            const Target& target) const;

  /// What a cap on flash counts of a compiled graph.
  virtual int64_t stored_bytes(Graph board) const;
  /// An estimate, from above, of what the interpreter takes from the arena beyond the tensors.
  virtual int64_t interpreter_bytes(const Graph&) const { return 0; }
  /// What the firmware reserves for both.
  int64_t arena_bytes(int64_t tensors, int64_t interpreter) const {
    return round_up(tensors + interpreter, traits.arena_alignment);
  }
  /// The most tensors for which that is within `cap`; negative if there are none.
  int64_t room_for_tensors(int64_t cap, int64_t interpreter) const {
    return cap / traits.arena_alignment * traits.arena_alignment - interpreter;
  }
  bool has_interpreter() const { return !traits.interpreter.empty(); }
};

}  // namespace tg
