#pragma once

#include <memory>

#include "tensorglass/inference.hpp"
#include "tensorglass/sharing.hpp"
#include "tensorglass/tensorglass.hpp"

#pragma GCC visibility push(default)

/// Running a model many times from your own program. docs/reference/sessions.md is the guide.
namespace tensorglass {

/// Later releases add fields at the end, as they do to SessionOptions.
struct DeviceOptions {
  /// Changes to the target, each FIELD=VALUE, such as "watchdog_ms=5".
  std::vector<std::string> settings;
  DriverOptions driver;
  double ambient_celsius = 25;
  /// The seed of the faults that are injected.
  uint64_t seed = 1;
  /// The host threads that simulate the NPU's arithmetic. 0 gives one for each core.
  int threads = 0;
};

/// A simulated NPU with its firmware and driver, for sessions to share. Its time passes only while
/// they run, and in idle(). Its functions may be called from many threads.
class Device {
 public:
  /// `target` is a built-in name or a TOML file.
  explicit Device(const std::string& target, const DeviceOptions& options = {});
  ~Device();

  void set_ambient(double celsius);
  /// The share of the bus that other masters take, from 0 to 0.95.
  void set_bus_traffic(double share);
  /// `fault` is a name from docs/reference/scenarios.md, such as "bus_stall". inject() gives it to
  /// the next NPU call, and set_fault_rate() to each call with a probability.
  void inject(const std::string& fault);
  void set_fault_rate(const std::string& fault, double rate);
  /// Restarts the device with these changes to its target's [firmware], each FIELD=VALUE.
  void update_firmware(const std::vector<std::string>& settings);
  /// Returns once so much simulated time has passed.
  void idle(double milliseconds);
  /// What a driver would read at this offset.
  uint32_t read_register(uint32_t offset);

 private:
  friend class Session;
  struct State;
  std::unique_ptr<State> state_;
};

struct SessionOptions {
  /// If the device is null, a model for an NPU gets one of its own.
  std::shared_ptr<Device> device;
  Claim claim;
  /// How many inferences may run at once. Each has its own arena and threads.
  int in_flight = 1;
  /// Without a policy the main plan runs, and the fallback runs if the NPU fails.
  std::optional<Policy> policy;
  /// Where the policy reads the host's temperature and battery. If it is empty, neither is read.
  std::string sysfs_path = "/sys";
  /// Run the source model on the CPU while another thread compiles a shape.
  bool cpu_meanwhile = false;
};

/// A model that is ready to run on the caller's buffers. Its functions may be called from many
/// threads. Any of those threads may call Options::note, but only one at a time.
class Session {
 public:
  /// `path` is a package, a compiled .tflite, or a source model, which is compiled by `options` for
  /// each set of input shapes that it meets. The files may change or go once it is open.
  explicit Session(const std::string& path, const Options& options = {},
                   const SessionOptions& session = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  /// Waits for a shape that is being compiled.
  ~Session();

  /// Gives the signature for the shapes that the session was opened with.
  const Signature& signature() const;
  /// Loads other shapes, one for each input, compiling them if need be. With padding, the signature
  /// is the bucket's.
  std::shared_ptr<const Signature> prepare(std::span<const std::vector<int64_t>> shapes);
  /// Does the same for the shapes of these inputs, and for their values if those decide shapes.
  std::shared_ptr<const Signature> prepare_for(std::span<const Input> inputs);

  /// Throws Unfinished unless the outcome is Done. Only custom operators allocate memory, provided
  /// that the shapes are the first ones or have been through prepare().
  Inference run(std::span<const Input> inputs, std::span<const Output> outputs,
                const RunLimits& limits = {});
  /// Keeps as many requests in flight as allowed, so that the CPU layers of one overlap the NPU
  /// calls of another. Every request gets its result. Then it throws Unfinished for the first
  /// request that is not Done.
  void run_many(std::span<Request> requests);

  /// The next inference starts from the model's initial state.
  void reset_state();
  /// The policy's last 1024 changes of plan, in their order. Each also goes to Options::note.
  std::vector<Switch> switches() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorglass

#pragma GCC visibility pop
