#pragma once

#include <condition_variable>

#include "runtime/shape_cache.hpp"

namespace tg::runtime {

using Inputs = std::span<const tensorglass::Input>;
using Outputs = std::span<const tensorglass::Output>;
using tensorglass::Request;
using tensorglass::RunLimits;

struct SessionSetup {
  static constexpr int kMostLanes = 64;

  int lanes = 1;    ///< Inferences in flight.
  int threads = 1;  ///< Of this host, for each lane's CPU layers.
  std::vector<std::shared_ptr<Accelerator>> devices;
  /// The board's, if that is not the one that the model was compiled for.
  std::optional<Target> device_target;
  bool falls_back = true;
  bool keeps_state = false;
  bool pads = false;
  Checks checks = Checks::Strict;
  ShapeSource source;
  /// Without one, the main plan runs.
  std::optional<Policy> policy;
  /// For the policy, from one thread at a time: adds the host's readings at a time of the clock.
  std::function<void(Conditions&, Nanoseconds)> sense;
  /// From the thread whose inference is the first on the new plan.
  std::function<void(const Switch&)> on_switch;
};

/// A model that is ready to run, on the caller's buffers. Its functions may be called from many
/// threads, of which as many run at once as it has lanes.
///
/// An inference of a shape that prepare() has seen allocates nothing, but for custom
/// operators. Bad arguments throw; how an inference went is in its record.
class Session {
 public:
  /// Holds one lane.
  class Lease {
   public:
    /// Waits until one is free.
    explicit Lease(Session& session);
    Lease(const Lease&) = delete;
    ~Lease();

    Clock& clock() const;
    Inference run(Inputs inputs, Outputs outputs, const RunLimits& limits) const;

   private:
    friend Session;
    Session& session_;
    size_t number_;
  };

  static constexpr size_t kMostSwitches = 1024;

  /// Loads the offer's shapes for all lanes.
  Session(const Offer& first, SessionSetup setup);
  ~Session();

  const Signature& signature() const { return *signature_; }
  /// Loads other shapes, or the bucket that they are padded to, for all lanes.
  std::shared_ptr<const Signature> prepare(std::span<const Shape> shapes);

  Inference run(Inputs inputs, Outputs outputs, const RunLimits& limits = {});
  /// On all lanes together, starting the requests in their order. If one throws, no more are
  /// started, and those that did not run are Failed.
  void run_many(std::span<Request> requests);

  /// The next inference starts from the model's initial state.
  void reset_state();
  /// The last kMostSwitches, in their order.
  std::vector<Switch> switches() const;
  /// The plans for the first shapes.
  const std::vector<PlanFacts>& plans() const { return plans_; }

 private:
  struct Place;
  class AllLanes;

  void load_in_all_lanes(Loaded& loaded);
  std::shared_ptr<Loaded> bind(Place& place, Inputs inputs, Outputs outputs);
  size_t choose(Place& place, const Loaded::Part& part, double start_ms);
  void run_plan(Place& place, Loaded::Part& part, size_t plan, Outputs outputs, Inference& record);
  Inference infer(size_t number, Inputs inputs, Outputs outputs, const RunLimits& limits);

  SessionSetup setup_;
  Target target_;
  std::vector<std::unique_ptr<Place>> places_;  ///< By lane.
  ShapeCache shape_cache_;
  ThreadPool lane_threads_;
  std::shared_ptr<const Signature> signature_;
  std::vector<PlanFacts> plans_;

  std::mutex all_lanes_;  ///< Held by whoever takes them all, so that no two hold a part.
  mutable std::mutex mutex_;
  std::condition_variable lane_freed_;
  std::optional<PlanSelector> plan_selector_;
  std::vector<Switch> switches_;  ///< This is a circular buffer.
  size_t switch_count_ = 0;

  // Where state is carried there is one lane, whose holder has these.
  std::weak_ptr<Loaded> state_holder_;
  enum class State : uint8_t { Initial, Kept, Lost } state_ = State::Initial;
};

/// Why an inference is not done, and what to do.
std::string failure_text(const Inference& record);

}  // namespace tg::runtime
