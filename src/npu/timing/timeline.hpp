#pragma once

#include <string_view>

#include "npu/register_map.hpp"
#include "npu/timing/traffic.hpp"

// What the timing model says about a Program. Times are NPU cycles from the program's start.
namespace tg::timing {

/// What a cycle went to. Each cycle is charged to one instruction and one of these; with several
/// cores, each core charges its share of it.
enum class Spent : uint8_t {
  MacArray,
  OutputUnit,
  WeightDecoder,
  WeightReads,
  InputReads,
  OutputWrites,
  Transfer,  ///< No kernel was in flight while a transfer ran.
  Commands,  ///< Nothing was in flight while commands were read.
  // All but Launch are on described NPUs only.
  VectorUnit,
  ScalarUnit,
  BankConflicts,
  Launch,     ///< Starting a kernel, and passing from one engine to another.
  Barriers,   ///< All cores were idle until the word of a kernel's end had come.
  IdleCores,  ///< A core had nothing to do while another worked.
};
inline constexpr size_t kSpentKinds = 14;
std::string_view name(Spent spent);

struct Breakdown {
  std::array<double, kSpentKinds> cycles{};

  double& operator[](Spent spent) { return cycles[static_cast<size_t>(spent)]; }
  double operator[](Spent spent) const { return cycles[static_cast<size_t>(spent)]; }
  void add(const Breakdown& other);
  double total() const;
  /// In the MAC array, the output unit or another engine.
  double computing() const;
  /// Waiting for a memory.
  double moving() const;
  Spent largest() const;
};

/// What last kept an instruction from starting.
enum class Hold : uint8_t {
  None,
  KernelQueue,    ///< As many kernels as the NPU allows were in flight.
  TransferQueue,  ///< Likewise.
  KernelWait,
  TransferWait,
  UnitBusy,     ///< The one before it had the unit or its buffers.
  Overlap,      ///< BLOCKDEP.
  LocalMemory,  ///< The kernel before had other banks for its inputs and accumulators.
};
std::string_view name(Hold hold);

/// Why an instruction moves bytes. A transfer's ends are Input and Output.
enum class Stream : uint8_t { Input, SecondInput, Weights, Scales, Output, Commands, ThirdInput };
inline constexpr size_t kStreams = 7;

struct StreamTraffic {
  int memory = Access::kLocal;
  Traffic traffic;
};

struct InstructionTime {
  static constexpr int64_t kNobody = -1;

  double ready = 0;   ///< When its commands have been read.
  double issued = 0;  ///< When it has left the command queue.
  double start = 0;
  double end = 0;  ///< When its last byte is written.
  Hold hold = Hold::None;
  int64_t waited_for = kNobody;  ///< The kernel or transfer that decided its start.
  Breakdown spent;
  /// How long each unit worked for it, whether or not that held anything up.
  double mac_cycles = 0;  ///< On whichever engine makes its sums.
  double decoder_cycles = 0;
  double output_cycles = 0;
  std::array<StreamTraffic, kStreams> streams;

  const StreamTraffic& operator[](Stream stream) const {
    return streams[static_cast<size_t>(stream)];
  }
};

/// A time with no kernel in flight.
struct Gap {
  double start = 0;
  double end = 0;
  int64_t instruction = 0;  ///< What ran, or was being read, at its end.
  Spent cause = Spent::Transfer;
};

struct Timeline {
  double cycles = 0;
  std::vector<InstructionTime> instructions;
  std::vector<Gap> gaps;
  /// How long a kernel's input was held back by Hold::Overlap and by Hold::LocalMemory.
  double overlap_stall_cycles = 0;
  double local_memory_stall_cycles = 0;

  /// The instruction that ends last, and before it each one that was waited for, in order.
  std::vector<int64_t> critical_path() const;
};

struct Counter {
  std::string name;
  int64_t value = 0;
};

/// Totals over the timelines, for the events of the monitor in `map` that the model knows.
std::vector<Counter> counters(const std::vector<const Timeline*>& timelines,
                              const MemorySystem& memories,
                              const RegisterMap& map = basic_register_map());

}  // namespace tg::timing
