#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/thread_pool.hpp"
#include "npu/program/program.hpp"

// What the compiler is asked for, and how its plans are measured.
namespace tg::compiler {

/// What is joined to a layer, each level with those before it. Below Graph, a tensor between two
/// such units goes through the arena.
enum class Fuse : uint8_t { None, Norm, Activation, Add, Graph };
inline constexpr const char* kFuseNames[] = {"none", "norm", "activation", "add", "graph"};

/// How several cores share the work. With Layer, each kernel is whole on the core that is free
/// first.
enum class Split : uint8_t { Auto, Layer, Channel, Space, Pipeline };
inline constexpr const char* kSplitNames[] = {"auto", "layer", "channel", "space", "pipeline"};

/// What the scheduler may do. Each can be switched off, to see what it gains.
struct Techniques {
  bool fusion = true;    ///< Several layers in stripes together; tables in their producers.
  bool tiling = true;    ///< A layer as several kernels: stripes of rows, or slices of channels.
  bool prefetch = true;  ///< Weights and tables fetched during earlier layers.
  bool in_place = true;  ///< Outputs written over what is left of their inputs.
  bool banks = true;     ///< Buffers that are used together kept in different banks of the SRAM.
  Fuse fuse = Fuse::Graph;

  auto operator<=>(const Techniques&) const = default;
};

/// What a contract fixes of the buffers that bear one name.
struct TensorPin {
  enum class Kind : uint8_t {
    Written,  ///< By the layer of that name, for the NPU alone.
    Staged,   ///< A layer's weights, in SRAM.
  };

  std::string name;  ///< As printable() gives it.
  Kind kind = Kind::Written;
  std::optional<Layout> layout;
  std::optional<std::pair<int64_t, int64_t>> banks;  ///< The first and last of a banked SRAM.
};

/// Where the user wants layers, whatever they cost there. Names are those of the source model.
struct Pins {
  std::vector<std::string> on_cpu;
  std::vector<std::string> on_npu;
  bool all_on_npu = false;  ///< All that it supports, but for `on_cpu`.
};

/// What the user wants of a described NPU's cores and engines. Keys are layers of the source model.
struct Units {
  Split split = Split::Auto;
  std::map<std::string, Split> splits;
  std::map<std::string, EngineKind> engines;
};

struct Options {
  // Hard caps, in place of the target's own.
  std::optional<int64_t> sram_bytes;   ///< On all that the firmware reserves there.
  std::optional<int64_t> arena_bytes;  ///< On the planned tensors alone.
  std::optional<int64_t> flash_bytes;  ///< On the board's file.

  int effort = 1;               ///< Multiplies the work that refines plans against the simulator.
  bool least_memory = false;    ///< Give up some speed for less SRAM.
  bool force_barriers = false;  ///< Let no instruction start before the one before has finished.
  Pins pins;
  Units units;
  Techniques techniques;
  std::vector<TensorPin> tensors;

  /// The threads that search. Their number changes no plan.
  std::shared_ptr<ThreadPool> pool = std::make_shared<ThreadPool>(1);
  bool keeps_texts = false;  ///< Fills in Texts.

  // Each of these takes further searches.
  bool finds_gains = false;
  bool finds_curve = false;
};

/// The text form of the chosen plan's workload after two stages. Branches follow their graph.
struct Texts {
  std::string lowered;
  std::string scheduled;
};

/// The cost of one inference. Cycles are simulated for the NPU and estimated for the CPU, as in a
/// profile.
struct Figures {
  double cycles = 0;
  int64_t sram_bytes = 0;
  double sram_traffic_bytes = 0;
  double external_traffic_bytes = 0;
};

/// What the same options give without one of the Techniques.
struct Gain {
  std::string technique;
  Figures without;
  bool fits = true;  ///< If not, the figures are those of the smallest plan.
};

/// The plan that a cap gives.
struct Point {
  std::optional<int64_t> cap;
  Figures figures;
};

}  // namespace tg::compiler
