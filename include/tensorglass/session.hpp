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
  /// Of this host, for the NPU's arithmetic. 0 is one for each core.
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
  /// `fault` is one of those in docs/reference/scenarios.md, such as "bus_stall". The next NPU call
  /// gets it, or each has that chance of it.
  void inject(const std::string& fault);
  void set_fault_rate(const std::string& fault, double rate);
  /// Restarts it with these changes to its target's [firmware], each FIELD=VALUE.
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
  /// If null, a model for an NPU gets a device of its own.
  std::shared_ptr<Device> device;
  Claim claim;
  /// How many inferences may run at once. Each has its own arena and threads.
  int in_flight = 1;
  /// Without one, the main plan runs, and the fallback if the NPU fails.
  std::optional<Policy> policy;
  /// Where the policy finds the host's temperature and battery; empty for nowhere.
  std::string sysfs_path = "/sys";
  /// Run the source model on the CPU while another thread compiles a shape.
  bool cpu_meanwhile = false;
};

/// A model that is ready to run on the caller's buffers. Its functions may be called from many
/// threads, and so may Options::note be, one at a time.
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

  /// For the shapes that it was opened with.
  const Signature& signature() const;
  /// Loads other shapes, one for each input, compiling them if need be. With padding, the signature
  /// is the bucket's.
  std::shared_ptr<const Signature> prepare(std::span<const std::vector<int64_t>> shapes);

  /// Throws Unfinished unless it is done. For the first shapes, and those that prepare() has
  /// loaded, it allocates nothing but for custom operators.
  Inference run(std::span<const Input> inputs, std::span<const Output> outputs,
                const RunLimits& limits = {});
  /// Keeps as many in flight as it may, so that one's CPU layers overlap another's NPU calls. Each
  /// gets its result; then, unless all are done, Unfinished is thrown for the first that is not.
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
