#include "runtime/session.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "runtime/shapes.hpp"

namespace tg::runtime {
namespace {

using tensorglass::Outcome;
using tensorglass::TensorInfo;

SessionSetup checked(SessionSetup setup) {
  if (setup.lanes < 1 || setup.lanes > SessionSetup::kMostLanes)
    bad_input("from 1 to {} inferences can be in flight, not {}", SessionSetup::kMostLanes,
              setup.lanes);
  if (setup.policy) check(*setup.policy);
  return setup;
}

void check_count(size_t given, const std::vector<TensorInfo>& ports, std::string_view noun) {
  if (given != ports.size())
    bad_input("the model has {}, not {}", count_text(std::ssize(ports), noun), given);
}

void check_input(const tensorglass::Input& input, const TensorInfo& port, const Shape& shape,
                 DType dtype) {
  const int64_t bytes = element_count(shape) * byte_width(dtype);
  if (input.bytes == static_cast<size_t>(bytes) && (input.data || bytes == 0)) return;
  bad_input("input {} is {}, which has {} bytes, but it is given {}", quote(port.name),
            describe(TensorType{dtype, shape}), bytes, input.data ? input.bytes : 0);
}

void check_output(const tensorglass::Output& output, const TensorInfo& port) {
  if (output.bytes < port.bytes || (!output.data && port.bytes > 0)) {
    bad_input("output {} needs {} bytes, but it is given {}", quote(port.name), port.bytes,
              output.data ? output.bytes : 0);
  }
  if (!output.shape.empty() && output.shape.size() != port.shape.size()) {
    bad_input("output {} has {} axes, but there is room for {}", quote(port.name),
              port.shape.size(), output.shape.size());
  }
}

}  // namespace

/// A lane, with room for its arguments.
struct Session::Place {
  Place(const Session& session, HostClock::Steady::time_point opened)
      : lane(session.target_, session.setup_.devices, session.setup_.threads, opened) {}

  Lane lane;
  bool is_free = true;
  std::vector<Shape> shapes;
  std::vector<std::span<uint8_t>> inputs;
  std::vector<std::span<uint8_t>> outputs;
};

class Session::AllLanes {
 public:
  explicit AllLanes(Session& session) : lock_(session.all_lanes_) {
    for (size_t i = 0; i < session.places_.size(); ++i) leases_[i].emplace(session);
  }
  const Lease& operator[](size_t index) const { return *leases_[index]; }

 private:
  std::lock_guard<std::mutex> lock_;
  std::array<std::optional<Lease>, SessionSetup::kMostLanes> leases_;
};

Session::Lease::Lease(Session& session) : session_(session) {
  std::unique_lock lock(session.mutex_);
  const auto free = [&] { return std::ranges::find(session.places_, true, &Place::is_free); };
  session.lane_freed_.wait(lock, [&] { return free() != session.places_.end(); });
  number_ = free() - session.places_.begin();
  session.places_[number_]->is_free = false;
}

Session::Lease::~Lease() {
  const std::lock_guard lock(session_.mutex_);
  session_.places_[number_]->is_free = true;
  session_.lane_freed_.notify_one();
}

Clock& Session::Lease::clock() const { return session_.places_[number_]->lane.clock(); }

Inference Session::Lease::run(Inputs inputs, Outputs outputs, const RunLimits& limits) const {
  return session_.infer(number_, inputs, outputs, limits);
}

Session::Session(const Offer& first, SessionSetup setup)
    : setup_(checked(std::move(setup))),
      target_(setup_.device_target.value_or(first.bundle->target())),
      shape_cache_(first,
                   {static_cast<size_t>(setup_.lanes), setup_.pads, setup_.policy.has_value(),
                    setup_.falls_back, setup_.checks, setup_.device_target, setup_.source}),
      lane_threads_(setup_.lanes) {
  const auto opened = HostClock::Steady::now();
  for (int i = 0; i < setup_.lanes; ++i) places_.push_back(std::make_unique<Place>(*this, opened));
  std::shared_ptr<Loaded> loaded = shape_cache_.first();
  if (loaded->is_probe) loaded = decided_by_ones(*loaded);
  if (setup_.keeps_state && loaded->has_state &&
      (setup_.lanes > 1 || setup_.policy || first.successor.valid())) {
    bad_input(
        "the model has state, which a session carries from call to call. So it has one inference "
        "in flight, no policy and no cpu_meanwhile, unless keep_state is false");
  }
  load_in_all_lanes(*loaded);
  signature_ = loaded->signature;
  for (const std::unique_ptr<Place>& place : places_) {
    place->shapes.resize(signature_->inputs.size());
    for (Shape& shape : place->shapes) shape.reserve(kMaxRank);
    place->inputs.resize(signature_->inputs.size());
    place->outputs.resize(signature_->outputs.size());
  }
  plans_ = loaded->parts[0].plans;
  if (!setup_.policy) return;
  const std::string& preferred = setup_.policy->preferred;
  std::vector<std::string> names;
  for (const PlanFacts& plan : plans_) names.emplace_back(plan.name);
  if (!preferred.empty() && std::ranges::count(names, preferred) == 0 && !first.successor.valid()) {
    bad_input("the policy prefers plan {}, but the model has only: {}; --plan adds one",
              quote(preferred), printable(join(names, ", ")));
  }
  plan_selector_.emplace(*setup_.policy, setup_.devices.size());
  switches_.resize(kMostSwitches);
}

Session::~Session() = default;

void Session::load_in_all_lanes(Loaded& loaded) {
  const AllLanes lanes(*this);
  for (size_t i = 0; i < places_.size(); ++i) shape_cache_.part(loaded, places_[i]->lane, i);
}

std::shared_ptr<const Signature> Session::prepare(std::span<const Shape> shapes) {
  check_count(shapes.size(), signature_->inputs, "input");
  if (signature_->depends_on_data)
    bad_input(
        "the inputs' values decide this model's shapes, so it cannot be prepared without them");
  const std::shared_ptr<Loaded> loaded = shape_cache_.find(shapes);
  load_in_all_lanes(*loaded);
  return loaded->signature;
}

std::shared_ptr<const Signature> Session::prepare_for(Inputs inputs) {
  check_count(inputs.size(), signature_->inputs, "input");
  if (signature_->depends_on_data) {
    const Lease lease(*this);
    return find_for(lease.number(), inputs)->signature;
  }
  std::vector<Shape> shapes;
  for (const tensorglass::Input& input : inputs) {
    shapes.push_back(input.shape.empty() ? signature_->inputs[shapes.size()].shape
                                         : Shape(input.shape.begin(), input.shape.end()));
  }
  return prepare(shapes);
}

/// The session's own signature needs some values, and ones suit lengths, rates and tokens alike.
std::shared_ptr<Loaded> Session::decided_by_ones(const Loaded& probe) {
  std::vector<Tensor> ones;
  std::vector<tensorglass::Input> inputs;
  for (const TensorType& type : probe.input_types) {
    ones.emplace_back(Tensor::zeros(type)).set_ints(Shape(type.elements(), 1));
    inputs.push_back({ones.back().storage->data(), ones.back().storage->size()});
  }
  return decide(0, probe.shapes, inputs);
}

std::shared_ptr<Loaded> Session::decide(size_t number, std::span<const Shape> shapes,
                                        Inputs inputs) {
  std::vector<Tensor> tensors;
  std::string key;
  std::shared_ptr<Loaded> loaded = shape_cache_.find(shapes);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto* data = static_cast<const uint8_t*>(inputs[i].data);
    tensors.push_back(Tensor::from_bytes(loaded->input_types[i], {data, data + inputs[i].bytes}));
    key += list_text(shapes[i]) + content_hash(tensors.back().bytes());
  }
  std::unique_lock lock(mutex_);
  if (last_decision_.first == key) {
    const std::vector<Shape> known = last_decision_.second;
    lock.unlock();
    return shape_cache_.find(shapes, known);
  }
  lock.unlock();
  std::vector<Shape> decided;
  Lane& lane = places_[number]->lane;
  // The graphs within If and Loop ask the lane, whose last inference may have been ended early.
  const Presence presence(lane.clock());
  lane.begin({});
  for (; loaded->is_probe; loaded = shape_cache_.find(shapes, decided))
    decided.push_back(
        shape_cache_.part(*loaded, lane, number).executors[0]->run(tensors)[0].ints());
  lock.lock();
  last_decision_ = {key, decided};
  return loaded;
}

std::shared_ptr<Loaded> Session::find_for(size_t number, Inputs inputs) {
  Place& place = *places_[number];
  check_count(inputs.size(), signature_->inputs, "input");
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& port = signature_->inputs[i];
    const std::span<const int64_t> shape = inputs[i].shape.empty() ? port.shape : inputs[i].shape;
    if (shape.size() != port.shape.size())
      bad_input("input {} has {} axes, not {}", quote(port.name), port.shape.size(), shape.size());
    place.shapes[i].assign(shape.begin(), shape.end());
    // Inputs are checked first, so that nothing is compiled for a shape that the data does not
    // have.
    check_input(inputs[i], port, place.shapes[i], *dtype_from_name(port.element));
  }
  std::shared_ptr<Loaded> loaded = shape_cache_.find(place.shapes);
  return loaded->is_probe ? decide(number, place.shapes, inputs) : loaded;
}

std::shared_ptr<Loaded> Session::bind(size_t number, Inputs inputs, Outputs outputs) {
  Place& place = *places_[number];
  check_count(outputs.size(), signature_->outputs, "output");
  std::shared_ptr<Loaded> loaded = find_for(number, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorInfo& port = loaded->signature->outputs[i];
    check_output(outputs[i], port);
    place.outputs[i] = {static_cast<uint8_t*>(outputs[i].data), port.bytes};
  }
  return loaded;
}

size_t Session::choose(Place& place, const Loaded::Part& part, double start_ms) {
  if (!plan_selector_) return 0;
  Conditions conditions = place.lane.conditions();
  std::unique_lock lock(mutex_);
  if (setup_.sense) setup_.sense(conditions, from_ms(start_ms));
  auto [plan, change] = plan_selector_->choose(part.plans, conditions);
  if (!change) return plan;
  change->at_ms = start_ms;
  switches_[switch_count_++ % kMostSwitches] = *change;
  lock.unlock();
  if (setup_.on_switch) setup_.on_switch(*change);
  return plan;
}

void Session::run_plan(Place& place, Loaded::Part& part, size_t plan, Outputs outputs,
                       Inference& record) {
  cpu::Executor& executor = *part.executors[plan];
  record.plan = part.plans[plan].name;
  record.is_exact = part.plans[plan].is_exact;
  executor.keep_state(state_ == State::Kept);
  if (!executor.run_into(place.inputs, place.outputs)) return;
  const Graph& graph = executor.graph();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorType& type = graph.type(graph.outputs[i]);
    const ops::Trimmed* trimmed = executor.trimmed(i);
    if (trimmed) trimmed->pack(type, place.outputs[i]);
    if (outputs[i].shape.empty()) continue;
    std::ranges::copy(type.shape, outputs[i].shape.begin());
    if (trimmed) outputs[i].shape[trimmed->axis] = trimmed->count;
  }
}

Inference Session::infer(size_t number, Inputs inputs, Outputs outputs, const RunLimits& limits) {
  if (limits.deadline_ms && !(*limits.deadline_ms >= 0))
    bad_input("a deadline cannot be {} ms", *limits.deadline_ms);
  Place& place = *places_[number];
  const std::shared_ptr<Loaded> loaded = bind(number, inputs, outputs);
  Loaded::Part& part = shape_cache_.part(*loaded, place.lane, number);
  for (size_t i = 0; i < inputs.size(); ++i) {
    // No step writes to an input.
    place.inputs[i] = {static_cast<uint8_t*>(const_cast<void*>(inputs[i].data)), inputs[i].bytes};
    const TensorType& type = loaded->input_types[i];
    if (place.shapes[i] == loaded->shapes[i] && type.dtype != DType::Bool) continue;
    pad_into(type, place.shapes[i], place.inputs[i], part.copies[i]);
    normalise_bools(type.dtype, part.copies[i]);
    place.inputs[i] = part.copies[i];
  }
  const bool carries_state = setup_.keeps_state && loaded->has_state;
  if (carries_state && state_ != State::Initial &&
      (state_ == State::Lost || state_holder_.lock() != loaded)) {
    fault(
        "the model's state was lost when an inference ended early, or is that of other shapes; "
        "reset it");
  }

  const Presence presence(place.lane.clock());
  Inference& record = place.lane.begin(limits).record;
  try {
    run_plan(place, part, choose(place, part, record.start_ms), outputs, record);
  } catch (...) {
    if (carries_state) state_ = State::Lost;
    throw;
  }
  const bool has_failed = record.outcome == Outcome::Failed;
  // The fallback has a state of its own, which is not the one that the last inference left.
  if (has_failed && loaded->fallback && !carries_state) {
    record.outcome = Outcome::Done;
    record.fell_back = true;
    run_plan(place, part, *loaded->fallback, outputs, record);
  }
  const Inference result = place.lane.end();
  if (carries_state) {
    state_holder_ = loaded;
    state_ = result.outcome == Outcome::Done ? State::Kept : State::Lost;
  }
  if (plan_selector_ && result.npu_calls > 0) {
    const std::lock_guard lock(mutex_);
    plan_selector_->observe(has_failed);
  }
  return result;
}

Inference Session::run(Inputs inputs, Outputs outputs, const RunLimits& limits) {
  return Lease(*this).run(inputs, outputs, limits);
}

void Session::run_many(std::span<Request> requests) {
  const AllLanes lanes(*this);
  std::atomic<size_t> next = 0;
  std::atomic<bool> has_thrown = false;
  std::exception_ptr failure;
  for (Request& request : requests) request.result = {Outcome::Failed};
  // Simulated time waits for every lane, however late its thread starts.
  for (size_t i = 0; i < places_.size(); ++i) lanes[i].clock().enter();
  lane_threads_.parallel_for(std::ssize(places_), [&](int64_t number, int) {
    const Lease& lease = lanes[number];
    try {
      // Lanes come back from the clock one at a time, so they take the same requests in every run.
      lease.clock().now();
      for (size_t index = 0; !has_thrown && (index = next++) < requests.size();) {
        Request& request = requests[index];
        request.result = lease.run(request.inputs, request.outputs, request.limits);
      }
    } catch (...) {
      if (!has_thrown.exchange(true)) failure = std::current_exception();
    }
    lease.clock().leave();
  });
  if (failure) std::rethrow_exception(failure);
}

void Session::reset_state() {
  const AllLanes lanes(*this);
  state_ = State::Initial;
}

std::vector<Switch> Session::switches() const {
  const std::lock_guard lock(mutex_);
  std::vector<Switch> found;
  for (size_t i = switch_count_ - std::min(switch_count_, kMostSwitches); i < switch_count_; ++i)
    found.push_back(switches_[i % kMostSwitches]);
  return found;
}

std::string failure_text(const Inference& record) {
  if (record.outcome == Outcome::Cancelled) return "the inference was cancelled";
  if (record.outcome == Outcome::Late) {
    return fmt::format("the inference cannot meet its deadline; it ended after {:.3f} ms ({})",
                       record.latency_ms, record.is_simulated ? "simulated" : "measured");
  }
  return fmt::format(
      "the NPU had {}, the last of them {}, and the CPU cannot take over. It can for a model that "
      "is compiled with its fallback, unless the session carries its state",
      count_text(record.faults, "fault"), quote(name(record.error)));
}

}  // namespace tg::runtime
