#include "devices/simulated/simulate.hpp"

#include <algorithm>
#include <deque>

#include "base/error.hpp"
#include "base/text.hpp"
#include "devices/simulated/executor.hpp"
#include "devices/simulated/npu_client.hpp"
#include "runtime/cpu_setup.hpp"
#include "runtime/shapes.hpp"

namespace tg::runtime {
namespace {

/// The scenario's changes, as the board applies them.
class World final : public Script {
 public:
  explicit World(const Scenario& scenario) : changes_(scenario.changes) {
    for (const Scenario::Change& change : changes_) {
      if (change.battery_percent) battery_[change.at] = *change.battery_percent;
    }
  }

  Nanoseconds next_time() const override {
    return next_ < changes_.size() ? changes_[next_].at : kNever;
  }

  void apply_next(sim::SimulatedNpu& device) override {
    const Scenario::Change& change = changes_[next_++];
    if (change.ambient_celsius) device.set_ambient(*change.ambient_celsius);
    if (change.bus_traffic) device.set_bus_traffic(*change.bus_traffic);
    if (change.fault) device.faults().inject(*change.fault);
    for (size_t i = 0; change.fault_rates && i < sim::kFaultKinds; ++i)
      device.faults().set_rate(static_cast<sim::Fault>(i), (*change.fault_rates)[i]);
    if (change.firmware) device.update_firmware(*change.firmware);
  }

  std::optional<double> battery_at(Nanoseconds time) const {
    const auto next = battery_.upper_bound(time);
    return next == battery_.begin() ? std::nullopt : std::optional(std::prev(next)->second);
  }

 private:
  const std::vector<Scenario::Change>& changes_;
  size_t next_ = 0;
  std::map<Nanoseconds, double> battery_;
};

/// What each plan gives for each sample without a device or a driver, worked out when first needed.
class Truth {
 public:
  Truth(const Actor& actor, size_t variant, ThreadPool& pool)
      : actor_(actor), pool_(pool), variant_(actor.model.bundle->variant(variant)) {}

  bool holds(const Inference& record, size_t sample, std::span<const Bytes> outputs) {
    // So a plan that claims to be exact is held to that.
    const Plan& plan = record.is_exact
                           ? variant_.plans[0]
                           : *std::ranges::find(variant_.plans, record.plan, &Plan::name);
    auto [entry, is_new] = results_.try_emplace({&plan, sample});
    if (is_new) entry->second = executor_of(plan).run(actor_.samples[sample]);
    return std::ranges::equal(entry->second, outputs, [](const Tensor& wanted, const Bytes& found) {
      return std::equal(wanted.bytes().begin(), wanted.bytes().end(), found.begin());
    });
  }

 private:
  cpu::Executor& executor_of(const Plan& plan) {
    if (const auto found = executors_.find(&plan); found != executors_.end()) return found->second;
    const Target& target = actor_.model.bundle->target();
    const CpuSetup setup = cpu_setup(plan, target);
    return executors_
        .emplace(&plan, has_npu_calls(plan.graph)
                            ? make_executor({plan.graph, target}, pool_, {Checks::BoundsOnly})
                            : cpu::Executor(plan.graph, pool_, setup.steps, setup.plan))
        .first->second;
  }

  const Actor& actor_;
  ThreadPool& pool_;
  Variant variant_;
  std::map<const Plan*, cpu::Executor> executors_;
  std::map<std::pair<const Plan*, size_t>, std::vector<Tensor>> results_;
};

struct ScenarioRun {
  ScenarioRun(const Scenario::Client& client, const Actor& its_actor)
      : role(client), actor(its_actor) {}

  /// Loads the shapes that its samples have.
  void rehearse(ThreadPool& pool) {
    const Bundle& bundle = *actor.model.bundle;
    output_bytes.resize(session->signature().outputs.size());
    for (const std::vector<Tensor>& sample : actor.samples) {
      std::vector<Shape> shapes;
      for (const Tensor& input : sample) shapes.push_back(input.type.shape);
      const std::string text = shapes_text(bundle.input_names(), shapes);
      shape_of_sample.push_back(std::ranges::find(history.shapes, text) - history.shapes.begin());
      if (shape_of_sample.back() < truths.size()) continue;
      history.shapes.push_back(text);
      truths.emplace_back(actor, choose_variant(bundle, shapes, false), pool);
      const std::shared_ptr<const Signature> signature = session->prepare(shapes);
      for (size_t i = 0; i < output_bytes.size(); ++i)
        output_bytes[i] = std::max(output_bytes[i], signature->outputs[i].bytes);
    }
  }

  const Scenario::Client& role;
  const Actor& actor;
  std::shared_ptr<Session> session;
  ClientHistory history;
  std::deque<Truth> truths;  ///< By shape of the history.
  std::vector<uint32_t> shape_of_sample;
  std::vector<size_t> output_bytes;  ///< The most that each takes.
  int64_t claimed = 0;               ///< Inferences that lanes have taken on.
  int64_t ended = 0;
};

/// Between two waits of a thread, time stands still and no other thread is let go. So what the
/// threads share here changes in the same order in every run.
class Stage {
 public:
  Stage(const Scenario& scenario, const Target& target, int threads)
      : scenario_(scenario),
        world_(scenario),
        pool_(threads),
        board_(
            std::make_shared<Board>(target, scenario.driver, threads, scenario.ambient_celsius)) {}

  void cast(const Scenario::Client& role, const Actor& actor, Checks checks) {
    ScenarioRun& scenario_run = players_.emplace_back(role, actor);
    const Target& own = actor.model.bundle->target();
    SessionSetup setup{role.in_flight,
                       role.in_flight * scenario_.clients.size() > 1 ? 1 : pool_.size()};
    setup.devices = {
        std::make_shared<NpuClient>(board_, own.npu.value_or(*board_->target().npu), role.claim)};
    setup.device_target = board_->target();
    setup.falls_back = scenario_.falls_back;
    setup.checks = checks;
    setup.policy = role.policy;
    setup.sense = [this](Conditions& conditions, Nanoseconds time) {
      conditions.battery_percent = world_.battery_at(time);
    };
    setup.on_switch = [&scenario_run](const Switch& change) {
      scenario_run.history.switches.push_back(change);
    };
    scenario_run.session = std::make_shared<Session>(actor.model, std::move(setup));
    scenario_run.rehearse(pool_);
    scenario_run.history.plans = scenario_run.session->plans();
    scenario_run.history.names = scenario_run.session;
    scenario_run.history.inferences.reserve(role.inferences.value_or(0));
    unfinished_ += role.inferences.has_value();
    promised_ += role.inferences.value_or(0);
  }

  History perform() {
    has_counts_ = unfinished_ > 0;
    board_->with_hardware([&](Board::Hardware& hardware) {
      hardware.script = &world_;
      hardware.device.faults().seed(scenario_.seed);
    });
    run_lanes();
    board_->with_hardware([](Board::Hardware& hardware) { hardware.script = nullptr; });
    if (failure_) std::rethrow_exception(failure_);
    for (ScenarioRun& scenario_run : players_)
      history_.clients.push_back(std::move(scenario_run.history));
    return std::move(history_);
  }

 private:
  void run_lanes() {
    std::deque<Session::Lease> leases;
    std::vector<ScenarioRun*> owners;
    for (ScenarioRun& scenario_run : players_) {
      for (int i = 0; i < scenario_run.role.in_flight; ++i) {
        leases.emplace_back(*scenario_run.session);
        owners.push_back(&scenario_run);
      }
    }
    ThreadPool threads(static_cast<int>(leases.size()));
    // Time waits for every lane, however late its thread starts.
    for (const Session::Lease& lease : leases) lease.clock().enter();
    threads.parallel_for(std::ssize(leases), [&](int64_t index, int) {
      try {
        run_lane(*owners[index], leases[index]);
      } catch (...) {
        if (!has_failed_.exchange(true)) failure_ = std::current_exception();
      }
      leases[index].clock().leave();
    });
  }

  bool goes_on(const ScenarioRun& scenario_run, Nanoseconds time) const {
    return !has_failed_ && time < scenario_.duration &&
           (scenario_run.role.inferences || !has_counts_ || unfinished_ > 0);
  }

  /// Waits for the client's next inference, and gives the number of its entry; nothing at the end.
  std::optional<int64_t> await_turn(ScenarioRun& scenario_run, Clock& clock) {
    const Scenario::Client& role = scenario_run.role;
    if (role.inferences && scenario_run.claimed == *role.inferences) return std::nullopt;
    const Nanoseconds due = role.start + role.period * scenario_run.claimed++;
    if (!goes_on(scenario_run, due) || !goes_on(scenario_run, clock.wait_until(due)))
      return std::nullopt;
    if (!role.inferences && ++promised_ > Scenario::kMostInferences)
      return history_.is_cut_short = true, std::nullopt;
    std::vector<ClientHistory::Entry>& entries = scenario_run.history.inferences;
    entries.push_back({.is_overdue = role.period > 0 && clock.earliest() >= due + role.period});
    return std::ssize(entries) - 1;
  }

  void run_lane(ScenarioRun& scenario_run, const Session::Lease& lease) {
    std::vector<Bytes> results;
    std::vector<tensorglass::Output> outputs;
    for (const size_t bytes : scenario_run.output_bytes)
      outputs.push_back({results.emplace_back(bytes).data(), bytes});
    std::vector<tensorglass::Input> inputs(scenario_run.session->signature().inputs.size());
    lease.clock().now();
    while (const std::optional<int64_t> number = await_turn(scenario_run, lease.clock())) {
      const size_t sample = *number % scenario_run.actor.samples.size();
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Tensor& input = scenario_run.actor.samples[sample][i];
        inputs[i] = {input.bytes().data(), input.bytes().size(), input.type.shape};
      }
      const Inference record = lease.run(inputs, outputs, {scenario_run.role.deadline_ms});
      ClientHistory::Entry& entry = scenario_run.history.inferences[*number];
      entry.inference = record;
      entry.shape = scenario_run.shape_of_sample[sample];
      if (record.outcome == Outcome::Done) {
        entry.is_wrong = !scenario_run.truths[entry.shape].holds(record, sample, results);
        if (scenario_run.actor.on_result) scenario_run.actor.on_result(*number, sample, results);
      }
      if (++scenario_run.ended == scenario_run.role.inferences) --unfinished_;
      take_stock(lease.clock().earliest());
      // An inference that takes no time would keep all others waiting.
      if (record.latency_ms == 0) lease.clock().wait_until(history_.duration + kLeastTime);
    }
  }

  void take_stock(Nanoseconds now) {
    history_.duration = now;
    board_->with_hardware([&](Board::Hardware& hardware) {
      history_.driver = hardware.driver.counts();
      const uint64_t high = hardware.device.read(sim::reg::kNanojoules + 4);
      history_.joules =
          static_cast<double>(high << 32 | hardware.device.read(sim::reg::kNanojoules)) / 1e9;
    });
  }

  static constexpr Nanoseconds kLeastTime = 1000;

  const Scenario& scenario_;
  World world_;
  ThreadPool pool_;
  std::shared_ptr<Board> board_;
  std::deque<ScenarioRun> players_;
  History history_;
  int64_t unfinished_ = 0;  ///< Clients that have a count, and have not reached it.
  bool has_counts_ = false;
  int64_t promised_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace

History simulate(const Scenario& scenario, Target target, const std::vector<Actor>& actors,
                 int threads, Checks checks) {
  TG_ASSERT(target.npu && actors.size() == scenario.clients.size());
  target.firmware = std::make_shared<Firmware>(scenario.firmware);
  Stage stage(scenario, target, threads);
  for (size_t i = 0; i < actors.size(); ++i) {
    in_context([&] { return "client " + quote(scenario.clients[i].name); },
               [&] { stage.cast(scenario.clients[i], actors[i], checks); });
  }
  return stage.perform();
}

}  // namespace tg::runtime
