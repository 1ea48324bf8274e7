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
  /// Integer LSTMs on the NPU may have the host's arithmetic too, whose functions are built in.
  bool approximates_lstms = false;
  /// The operators of nodes that the application computes, told apart by their owners.
  std::set<std::shared_ptr<const Op>, std::owner_less<>> off_board;
};

/// The inputs of one inference of the board's file, and the outputs that it must give.
struct TestStep {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

/// What the firmware's sources are written from.
struct FirmwareSources {
  std::string prefix;  ///< The prefix of the firmware's symbols, which is a C identifier.
  const Target& target;
  const Graph& board;
  ByteSpan file;  ///< The model file, if the deployment has one.
  std::span<const std::string> own_kernels;
  /// The first inferences after a reset. It is empty if there is no self-test.
  std::vector<TestStep> self_test;
  /// Both lists of layouts are those of port_layouts().
  std::span<const std::string> input_layouts;
  std::span<const std::string> output_layouts;
  /// How the application should round when it quantises an input.
  bool rounds_ties_to_even = false;
  /// Also write the firmware that tests and times each layer.
  bool has_probe = false;
};

/// The software around the NPU: what it computes, what it costs in RAM and flash, and which files
/// it needs. Each has a folder in src/deploy, and a line in src/pipeline/catalogue.cpp. The
/// defaults are those of our own runtime, which needs nothing but the package.
class Deployment {
 public:
  struct Traits {
    /// The name of the file that holds the model for a board; empty if there is no such file.
    std::string_view model_file;
    /// It writes C files, whose symbols have a prefix.
    bool has_sources = false;
    /// The name of what takes memory from the arena beyond the NPU's plan, such as an interpreter;
    /// empty if nothing does.
    std::string_view interpreter;
    /// What goes before a figure of that memory.
    std::string_view interpreter_hedge;
    int64_t arena_alignment = 1;
    /// The fast scratch lies over the arena until the driver moves it to its own memory.
    bool overlays_fast_scratch = false;
    /// The arena lasts from one inference to the next, so the NPU can keep state in it.
    bool keeps_arena = true;
    bool widens_halves = false;  ///< It computes float16 in float32.
    /// Its NPU calls are isolated, as ops::Delegate says. The arena then holds only their operands,
    /// and the interpreter plans the memory of the other tensors.
    bool isolates_calls = false;
    /// The board takes and gives what the model does, so the application converts nothing.
    bool converts_ports = false;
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

  /// The kernels that the firmware must have for an expanded graph, each once.
  virtual std::vector<std::string> kernels(const Graph&) const { return {}; }
  /// A deployment that has a model file writes and reads it.
  virtual Bytes write_model(const Graph&) const { return {}; }
  virtual Graph read_model(ByteSpan) const { return {}; }
  /// The files that go beside the model file. Their paths are bare names.
  virtual std::vector<OutputFile> sources(const FirmwareSources&) const { return {}; }

  /// What a cap on flash counts of a compiled graph.
  virtual int64_t stored_bytes(Graph board) const;
  /// What the interpreter takes from the arena beyond the tensors, or an estimate from above.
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

/// Whether models for the target are compiled to a model file for a board.
inline bool has_board_file(const Target& target) {
  return target.deployment && !target.deployment->traits.model_file.empty();
}

/// Whether they are compiled to that, or to a board's sources.
inline bool has_board(const Target& target) {
  return has_board_file(target) || (target.deployment && target.deployment->traits.has_sources);
}

}  // namespace tg
