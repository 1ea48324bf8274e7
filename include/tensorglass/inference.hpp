#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensorglass/error.hpp"

#pragma GCC visibility push(default)

// What goes into one inference of a Session, and what comes out. Later releases add fields at the
// end of each struct, and values at the end of each enum.
namespace tensorglass {

/// One of a model's inputs or outputs. Its elements are dense and in row-major order.
struct TensorInfo {
  std::string name;
  std::string element;  ///< NumPy's name, such as "float32".
  std::vector<int64_t> shape;
  size_t bytes = 0;
  /// A quantised tensor has real = scale * (stored - zero point), with one pair or with one for
  /// each index of `axis`. Other tensors have no pair.
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = 0;
  /// If the source model leaves some axes open, this has a name for each axis: the model's own, "?"
  /// if it has none, or nothing for a fixed axis.
  std::vector<std::string> open_axes;
};

/// The inputs and outputs for one set of input shapes, in the order that a run takes them.
struct Signature {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// The inputs' values decide the outputs' shapes, which Session::prepare_for() then gives.
  bool depends_on_data = false;
};

/// The caller's memory, at any alignment.
struct Input {
  const void* data = nullptr;
  size_t bytes = 0;
  /// An empty shape stands for the one that the session was opened with.
  std::span<const int64_t> shape;
};

struct Output {
  void* data = nullptr;
  size_t bytes = 0;  ///< The buffer's size, which must be at least that in the signature.
  /// Unless this span is empty, it must have the output's rank, and receives the true shape. A
  /// shape that depends on the data can be smaller than the signature's.
  std::span<int64_t> shape;
};

struct RunLimits {
  /// The deadline counts from the start of the run. The clock is simulated if the session has a
  /// simulated NPU, and is the host's otherwise.
  std::optional<double> deadline_ms;
  /// Any thread may set this flag. The run then ends before its next layer or NPU call.
  const std::atomic<bool>* cancelled = nullptr;
};

enum class Outcome : uint8_t { Done, Failed, Late, Cancelled };

/// The errors that the driver detects. docs/reference/scenarios.md describes each.
enum class DeviceError : uint8_t {
  None,
  BusError,
  BusTimeout,
  Watchdog,
  Timeout,
  Command,
  Weights,
  Ecc,
  Reset,
  LostInterrupt,
  Incompatible,
};

/// These give names such as "done" and "bus_timeout".
const char* name(Outcome outcome);
const char* name(DeviceError error);

/// How one inference went.
struct Inference {
  Outcome outcome = Outcome::Done;
  /// The name of the plan that ran last. The text lives as long as the session.
  const char* plan = "";
  bool is_exact = true;    ///< Whether the plan gives the main plan's results, bit for bit.
  bool fell_back = false;  ///< The NPU failed, and the CPU ran the inference again.
  int npu_calls = 0;
  /// The count includes faults that the driver recovered from. `error` is the last fault.
  int faults = 0;
  DeviceError error = DeviceError::None;

  /// Whether the times are simulated. If not, they are measured on this host.
  bool is_simulated = false;
  double start_ms = 0;
  double latency_ms = 0;   ///< The latency is the sum of the eight times below.
  double queue_ms = 0;     ///< Time spent waiting for other work on the NPU.
  double dispatch_ms = 0;  ///< Time to submit the job, restore SRAM and wake the NPU.
  double load_ms = 0;      ///< Time in which the NPU waits for reads.
  double compute_ms = 0;   ///< Time in which the NPU computes.
  double store_ms = 0;     ///< Time in which the NPU waits for writes.
  double notify_ms = 0;    ///< Time to take the interrupt and the results.
  double cpu_ms = 0;       ///< Time in the CPU's layers, and waiting for the CPU.
  double recovery_ms = 0;  ///< Time lost to failed attempts and resets.

  // The last three fields are the NPU's state at the end, or 0 if there is no NPU.
  double celsius = 0;
  double volts = 0;
  double clock_mhz = 0;
};

/// Calls `visit(name, value)` for each number and flag of the record, by the name of its field.
template <class Visit>
void for_each_figure(const Inference& record, const Visit& visit) {
  visit("is_exact", record.is_exact);
  visit("fell_back", record.fell_back);
  visit("npu_calls", record.npu_calls);
  visit("faults", record.faults);
  visit("is_simulated", record.is_simulated);
  visit("start_ms", record.start_ms);
  visit("latency_ms", record.latency_ms);
  visit("queue_ms", record.queue_ms);
  visit("dispatch_ms", record.dispatch_ms);
  visit("load_ms", record.load_ms);
  visit("compute_ms", record.compute_ms);
  visit("store_ms", record.store_ms);
  visit("notify_ms", record.notify_ms);
  visit("cpu_ms", record.cpu_ms);
  visit("recovery_ms", record.recovery_ms);
  visit("celsius", record.celsius);
  visit("volts", record.volts);
  visit("clock_mhz", record.clock_mhz);
}

/// One of several inferences that may be in flight together.
struct Request {
  std::span<const Input> inputs;
  std::span<const Output> outputs;
  RunLimits limits;
  Inference result;
};

/// Thrown for an inference whose outcome is not Done. Its outputs are not to be used.
class Unfinished : public Error {
 public:
  Unfinished(const std::string& message, const Inference& inference)
      : Error(ErrorKind::Fault, message), inference_(inference) {}
  const Inference& inference() const noexcept { return inference_; }

 private:
  Inference inference_;
};

}  // namespace tensorglass

#pragma GCC visibility pop
