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

  int lanes = 1;    ///< The number of inferences that may be in flight.
  int threads = 1;  ///< The host threads for each lane's CPU layers.
  std::vector<std::shared_ptr<Accelerator>> devices;
  /// The board's target, if that is not the one that the model was compiled for.
  std::optional<Target> device_target;
  bool falls_back = true;
  bool keeps_state = false;
  bool pads = false;
  Checks checks = Checks::Strict;
  ShapeSource source;
  /// Without a policy, the main plan runs.
  std::optional<Policy> policy;
  /// Adds the host's readings at a time of the clock, for the policy. One thread calls it at a
  /// time.
  std::function<void(Conditions&, Nanoseconds)> sense;
  /// The thread whose inference is the first on the new plan calls this.
  std::function<void(const Switch&)> on_switch;
};

/// A model that is ready to run, on the caller's buffers. Its functions may be called from many
/// threads, of which as many run at once as it has lanes.
///
/// An inference of a shape that prepare() has seen allocates nothing, but for custom
std::shared_ptr<const Signature> prepare_for(Inputs inputs);
/// operators. Bad arguments throw; how an inference went is in its record.
class Session {
 public:
  /// Holds one lane.
  class Lease {
   public:
    /// Waits until a lane is free.
    explicit Lease(Session& session);
    Lease(const Lease&) = delete;
    ~Lease();

    size_t number() const { return number_; }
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
  std::shared_ptr<const Signature> prepare_for(Inputs inputs);

  Inference run(Inputs inputs, Outputs outputs, const RunLimits& limits = {});
  /// Runs on all lanes together, and starts the requests in their order. If one throws, no more are
  /// started, and those that did not run are Failed.
  void run_many(std::span<Request> requests);

  /// The next inference starts from the model's initial state.
  void reset_state();
  /// Gives the last kMostSwitches changes of plan, in their order.
  std::vector<Switch> switches() const;
  /// The plans for the first shapes.
  const std::vector<PlanFacts>& plans() const { return plans_; }

 private:
  struct Place;
  class AllLanes;

  void load_in_all_lanes(Loaded& loaded);
  /// Runs probes on a lane that the caller holds, until the inputs have decided all shapes.
  std::shared_ptr<Loaded> decide(size_t number, std::span<const Shape> shapes, Inputs inputs);
  std::shared_ptr<Loaded> decided_by_ones(const Loaded& probe);
  std::shared_ptr<Loaded> find_for(size_t number, Inputs inputs);
  std::shared_ptr<Loaded> bind(size_t number, Inputs inputs, Outputs outputs);
  size_t choose(Place& place, const Loaded::Part& part, double start_ms);
  void run_plan(Place& place, Loaded::Part& part, size_t plan, Outputs outputs, Inference& record);
  Inference infer(size_t number, Inputs inputs, Outputs outputs, const RunLimits& limits);

  SessionSetup setup_;
  Target target_;
  std::vector<std::unique_ptr<Place>> places_;  ///< There is one for each lane.
  ShapeCache shape_cache_;
  ThreadPool lane_threads_;
  std::shared_ptr<const Signature> signature_;
  std::vector<PlanFacts> plans_;

  /// A thread holds this while it takes all lanes, so that two such threads cannot deadlock.
  std::mutex all_lanes_;
  mutable std::mutex mutex_;
  std::condition_variable lane_freed_;
  std::optional<PlanSelector> plan_selector_;
  std::vector<Switch> switches_;  ///< This is a circular buffer.
  size_t switch_count_ = 0;
  /// The hash of the inputs that were last probed, and what they decided. A run thus need not
  /// repeat the probes of its prepare_for().
  std::pair<std::string, std::vector<Shape>> last_decision_;

  // A session that carries state has one lane, whose holder owns these two fields.
  std::weak_ptr<Loaded> state_holder_;
  enum class State : uint8_t { Initial, Kept, Lost } state_ = State::Initial;
};

/// Why an inference is not done, and what to do.
std::string failure_text(const Inference& record);

}  // namespace tg::runtime
