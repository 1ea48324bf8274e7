#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/extent.hpp"
#include "target/engines.hpp"
#include "target/numbers.hpp"

// What a target file says. The comments in targets/*.toml describe each key.
namespace tg {

/// The NPU's own memory (SHRAM), in banks. Buffers take a multiple of their granule.
struct LocalMemory {
  int64_t banks = 0;
  int64_t bank_bytes = 0;
  int64_t output_banks = 0;
  int64_t table_banks = 0;  ///< Reserved for tables; with none, kernels overwrite them.
  int64_t input_granule = 0;
  int64_t input32_granule = 0;
  int64_t accumulator32_granule = 0;
  int64_t accumulator40_granule = 0;

  /// Whether the blocks of kernels pass through it. Otherwise it holds only tables.
  bool holds_blocks() const { return input_granule > 0; }
  int64_t bytes() const { return banks * bank_bytes; }
};

/// The most that one instruction takes.
struct Limits {
  int64_t extent = 0;
  int64_t stride = 0;
  int64_t dilation = 0;
  int64_t kernel_height = 0;  ///< Dilated, as is the area.
  int64_t kernel_area = 0;
  int64_t padding = 0;         ///< On one side.
  int64_t padded_average = 0;  ///< The height and width of an average that has padding.
  int64_t weight_sum = 0;      ///< Of magnitudes, for one output channel.
};

/// Keys that are missing keep the `widest` value, if that is given.
Limits read_limits(Section section, const Limits* widest = nullptr);

/// What one array's output unit takes for an element, in cycles, by the work that it does.
struct OutputCycles {
  double scale = 0;  ///< A sum scaled to the output's type, and whatever is not listed here.
  double max_pool = 0;
  double multiply = 0;  ///< Also a 40-bit sum.
  double multiply_to_32 = 0;
  double add = 0;
  double unary_32 = 0;
  double binary_32 = 0;
  double table = 0;  ///< The least with a table, sigmoid or tanh.
};

/// How many bytes of each stream can be on their way or waiting to be used; 0 if there is no limit.
struct ReadBuffers {
  int64_t inputs = 0;
  int64_t weights = 0;
  int64_t fast_weights = 0;
  int64_t scales = 0;
  int64_t transfers = 0;
};

/// How fast the NPU's units are. docs/internals/timing.md says how each enters the model.
struct Rates {
  double clock_hz = 0;
  int64_t beat_bytes = 0;       ///< The width of a port.
  int64_t max_burst_bytes = 0;  ///< No transaction crosses a multiple of this.
  double weights_per_cycle = 0;
  int64_t depthwise_slowdown = 0;  ///< A depthwise kernel uses one in this many MACs.
  int64_t least_pool_cycles = 0;   ///< For a micro-block.
  OutputCycles output;
  int64_t port_lanes = 1;  ///< The beats that a port moves in a cycle.
  /// Whether the output unit writes 16 channels of a pixel at a time, in any layout.
  bool writes_in_bricks = false;
  /// Whether each memory and port serves the units in turn, whatever they get from the others.
  bool is_round_robin = false;
  ReadBuffers read_buffers;
  double launch_cycles = 0;         ///< Before a kernel starts.
  double engine_switch_cycles = 0;  ///< More, if it is on another engine than the one before.
  double barrier_cycles = 0;        ///< For a signal from one core to the others.
};

class Backend;
class Deployment;

struct Npu {
  const Backend* backend = nullptr;
  int64_t product = 0;  ///< The instruction set's number for this member of its family.
  int64_t arrays = 1;   ///< MAC arrays that share each kernel, taking its channels in turn.
  int64_t macs_per_array = 0;
  Extent micro_block;  ///< The outputs that an array works on at once.
  Extent max_block;
  int64_t kernels_in_flight = 1;
  int64_t transfers_in_flight = 1;
  LocalMemory local_memory;
  Limits limits;
  /// Operators that it lacks, or should not be given, by name or as "Unary gelu".
  std::vector<std::string> without;
  Rates rates;
  int64_t cores = 1;
  int64_t alignment_bytes = 16;  ///< Of every buffer.
  Arithmetic arithmetic;
  double picojoules_per_mac = 0;  ///< Of 8 bits; 0 if it is not known, as are all energies.
  double idle_milliwatts = 0;
  TypeRates peak_macs;  ///< The MACs a cycle of all cores.
  /// The rate of all cores' units that take any type, if they have such.
  double scalar_operations_per_cycle = 0;
  /// The engines that a kernel can be given to. It is empty if the kind of kernel decides.
  std::vector<EngineKind> engines;
  bool prefers_nhcwb16 = true;
  bool has_own_arithmetic = false;  ///< Whether its target file may say how it adds up and rounds.
  bool has_counters = false;        ///< It has a performance monitor.
  /// What else its back end has read from the target file.
  std::any description;
};

struct Memory {
  std::string name;
  std::optional<int64_t> size_bytes;  ///< What a model may use of it; absent if unlimited.
  bool external = false;              ///< Off the chip.
  bool shared = false;                ///< Others than the NPU need a part of it and of its bus.
  int port = 0;
  double bytes_per_cycle = 0;  ///< Reads and writes together. Cycles are the NPU's.
  int64_t burst_bytes = 1;     ///< A shorter transaction takes as long as one of this size.
  double read_latency_cycles = 0;
  double write_latency_cycles = 0;
  int64_t reads_in_flight = 0;
  int64_t writes_in_flight = 0;
  int64_t beat_bytes = 0;       ///< What its port, or one bank, moves at a time.
  int64_t max_burst_bytes = 0;  ///< No transaction crosses a multiple of this.
  /// If not 0, it is so many equal ranges of addresses, each moving a beat a cycle, and has no
  /// port.
  int64_t banks = 0;
  double picojoules_per_byte = 0;
  /// Its addresses are striped over this many like ports, each with its own transactions in flight.
  int64_t ports = 1;
  /// It takes no new transaction for so long, once in each period. `bytes_per_cycle` allows for
  /// that.
  double pause_cycles = 0;
  double pause_period_cycles = 1;

  int64_t bank_bytes() const { return (*size_bytes + banks - 1) / banks; }
};

/// How much of a shared SRAM a model takes, unless the user says otherwise.
inline constexpr int64_t kSharedSramPercent = 90;

inline constexpr int kPorts = 2;

struct KernelCosts;

/// The processor that starts the NPU and runs the other operators. Cycles are its own.
struct Host {
  double clock_hz = 0;
  double call_cycles = 0;           ///< To start the NPU and to learn that it has finished.
  double cache_cycles_per_kib = 0;  ///< To clean and invalidate the arena around a call.
  double operator_cycles = 0;       ///< To start one of its own operators.
  double integer_macs_per_cycle = 0;
  double float_macs_per_cycle = 0;
  double cycles_per_element = 0;  ///< Of arithmetic other than MACs.
  double copied_bytes_per_cycle = 0;
  /// If the target has these for its runtime, layers are costed by them and not by the rates above.
  std::shared_ptr<const KernelCosts> kernels;
  /// The NPU has a memory of its own, so a call's inputs and outputs are copied.
  bool copies_tensors = false;
  bool shares_weight_memory = false;  ///< It reads weights no faster than the NPU does.
  double milliwatts = 0;              ///< While it works.
};

struct Firmware;
struct Vendor;

struct Target {
  std::string name;
  std::string description;
  std::optional<Npu> npu;
  /// Set for a vendor profile, whose `npu`, if it has one, serves only to estimate.
  std::shared_ptr<const Vendor> vendor;
  /// What runs the compiled model on the host. It is null for a vendor profile, and for a
  /// CPU whose target names none.
  const Deployment* deployment = nullptr;
  Host host;
  Numbers numbers;
  /// Where each region lies. They are set only if there is an NPU.
  Memory constants;
  Memory arena;
  std::optional<Memory> fast_scratch;
  /// It has a size, and takes a copy of the weights that the NPU would wait for most.
  std::optional<Memory> fast_constants;
  std::shared_ptr<const Firmware> firmware;  ///< Set if there is an NPU.
  /// A target file that gives this target without referring to another.
  std::string text;

  /// The clock that a profile counts in.
  double clock_hz() const { return npu ? npu->rates.clock_hz : host.clock_hz; }
  /// The memory of each region. One memory may come several times.
  std::vector<Memory*> memories() {
    std::vector all{&constants, &arena};
    for (std::optional<Memory>* memory : {&fast_scratch, &fast_constants}) {
      if (*memory) all.push_back(&**memory);
    }
    return all;
  }
  /// The memory that `--sram` caps.
  const Memory& sram() const { return fast_scratch ? *fast_scratch : arena; }
  /// The cap that holds if the user asks for `wanted`. The size of a shared SRAM is only a default,
  /// but a banked one is the NPU's own and all that there is.
  std::optional<int64_t> sram_cap(std::optional<int64_t> wanted) const {
    if (!wanted) return sram().size_bytes;
    return sram().banks > 0 ? std::min(wanted, sram().size_bytes) : wanted;
  }
  /// Whether we compile programs for the NPU, which we do not for a vendor profile.
  bool has_own_npu() const { return npu && !vendor; }
  bool has_accelerator() const { return npu || vendor; }
  bool computes_floats() const { return npu && npu->scalar_operations_per_cycle > 0; }
};

std::vector<std::string> built_in_target_names();

/// A built-in target by name, or a TOML file by path.
Target load_target(const std::string& name_or_path);

Target parse_target(const std::string& name, std::string_view text);

}  // namespace tg
