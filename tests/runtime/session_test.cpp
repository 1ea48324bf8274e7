#include <gmock/gmock.h>

#include <cmath>

#include "compiler/partition/link.hpp"
#include "devices/simulated/hardware/faults.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/text.hpp"
#include "runtime/session.hpp"
#include "support/allocations.hpp"
#include "support/deployment.hpp"
#include "support/errors.hpp"

namespace tg {
namespace {

using namespace tensorglass;
using testing::HasSubstr;

const Deployed& model() {
  static const Deployed one(two_calls());
  return one;
}

std::shared_ptr<Device> device(const DeviceOptions& options = {}) {
  return std::make_shared<Device>("ethos-u55-128", options);
}

template <class Body>
Inference unfinished(std::string_view words, const Body& body) {
  try {
    body();
  } catch (const Unfinished& error) {
    EXPECT_THAT(error.what(), HasSubstr(std::string(words)));
    return error.inference();
  }
  ADD_FAILURE() << "it was done";
  return {};
}

TEST(Session, GivesTheResultsOfRunAndAllocatesNothingOnAnyTarget) {
  const std::pair<const char*, const char*> cases[] = {{"ethos-u55-128", ""},
                                                       {"ethos-u65-512", "int16"},
                                                       {"hybrid", ""},
                                                       {"hybrid", "float16"},
                                                       {"simd", ""}};
  for (const auto& [target, activations] : cases) {
    SCOPED_TRACE(target + std::string(activations));
    Options options = two_calls(target);
    options.quantising.activations = activations;
    const Deployed deployed(options);
    Session session(deployed.package, {}, {.policy = Policy()});
    Bytes output;
    const Inference first = deployed.check(session, 0, output);
    EXPECT_EQ(std::tuple(first.npu_calls, first.is_simulated, std::string(first.plan)),
              std::tuple(2, true, "npu"));
    const int64_t before = allocations();
    for (size_t sample = 0; sample < Deployed::kSamples; ++sample)
      deployed.check(session, sample, output);
    EXPECT_EQ(allocations(), before);
  }
}

TEST(Session, OnTheCpuRunsInTheHostsTime) {
  const Deployed deployed({.target = "cpu"});
  Session session(deployed.package);
  Bytes output(deployed.outputs[0].size());
  const int64_t before = allocations();
  const Inference record = deployed.check(session, 1, output);
  EXPECT_EQ(allocations(), before);
  EXPECT_FALSE(record.is_simulated);
  EXPECT_EQ(record.cpu_ms, record.latency_ms);
  EXPECT_EQ(unfinished("deadline", [&] { deployed.check(session, 0, {0.0}); }).outcome,
            Outcome::Late);
}

TEST(Session, RefusesArgumentsThatDoNotFit) {
  Session session(model().package);
  const TensorInfo& port = session.signature().inputs.at(0);
  EXPECT_EQ(std::tuple(port.name, port.element, port.shape, port.bytes),
            std::tuple("x", "float32", Shape{1, 8, 8, 8}, 2048));
  Bytes memory(4096);
  const auto refuses = [&](std::string_view words, std::vector<Input> from,
                           std::vector<Output> to) {
    return fails_with(ErrorKind::BadInput, words, [&] { session.run(from, to); });
  };
  const Input input{memory.data(), 2048};
  const Output output{memory.data(), 2048};
  Shape wide{1, 8, 16, 8};
  Shape flat{512};
  EXPECT_TRUE(refuses("has 1 input, not 0", {}, {output}));
  EXPECT_TRUE(refuses("has 1 output, not 2", {input}, {output, output}));
  EXPECT_TRUE(refuses("2048 bytes, but it is given 2047", {{memory.data(), 2047}}, {output}));
  EXPECT_TRUE(refuses("it is given 0", {{nullptr, 2048}}, {output}));
  EXPECT_TRUE(refuses("needs 2048 bytes", {input}, {{memory.data(), 100}}));
  EXPECT_TRUE(refuses("has 4 axes", {{memory.data(), 2048, flat}}, {output}));
  EXPECT_TRUE(refuses("has 4 axes", {input}, {{memory.data(), 2048, flat}}));
  EXPECT_TRUE(refuses("no shape x=1x8x16x8", {{memory.data(), 4096, wide}}, {output}));
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "in flight",
                         [] { Session(model().package, {}, {.in_flight = 0}); }));
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "has only: npu, cpu",
                         [] { Session(model().package, {}, {.policy = Policy{"gpu"}}); }));
  model().check(session);
}

TEST(Session, RecoversFromEachFaultAndNamesIt) {
  const std::pair<const char*, DeviceError> faults[] = {
      {"bus_stall", DeviceError::BusTimeout},
      {"bus_error", DeviceError::BusError},
      {"hang", DeviceError::Timeout},
      {"lost_interrupt", DeviceError::LostInterrupt},
      {"ecc", DeviceError::Ecc},
      {"command", DeviceError::Command},
      {"weights", DeviceError::Weights},
      {"brown_out", DeviceError::Reset}};
  static_assert(std::size(faults) == sim::kFaultKinds);
  const auto npu = device();
  Session session(model().package, {}, {npu});
  const double undisturbed = model().check(session).latency_ms;
  for (const auto& [fault, error] : faults) {
    // Each strikes at another place.
    for (size_t i = 0; i < 12; ++i) {
      npu->inject(fault);
      const Inference record = model().check(session, i % Deployed::kSamples);
      EXPECT_EQ(std::tuple(record.faults, record.error, record.fell_back),
                std::tuple(1, error, false))
          << fault;
      EXPECT_GE(record.latency_ms, undisturbed);
      EXPECT_LT(record.latency_ms, undisturbed + 1);
    }
  }
}

TEST(Session, RecoversFromEachFaultOfAnotherFamily) {
  const Deployed deployed(two_calls("ethos-u85-256"));
  const auto npu = std::make_shared<Device>("ethos-u85-256");
  Session session(deployed.package, {}, {npu});
  for (const char* fault : sim::kFaultNames) {
    npu->inject(fault);
    const Inference record = deployed.check(session);
    EXPECT_EQ(std::tuple(record.faults, record.is_exact, record.fell_back),
              std::tuple(1, true, false))
        << fault;
  }
}

TEST(Session, FallsBackToTheCpuOrSaysThatItCannot) {
  const auto npu = device({.settings = {"watchdog_ms=0", "bus_timeout_us=0"}});
  Session session(model().package, {}, {npu});
  Session without(model().package, {.fallback = false}, {npu});
  for (const char* fault : {"hang", "bus_stall", "ecc", "brown_out"}) {
    npu->set_fault_rate(fault, 1);
    const Inference record = model().check(session, 1);
    EXPECT_EQ(
        std::tuple(record.faults, record.fell_back, record.is_exact, std::string(record.plan)),
        std::tuple(3, true, true, "cpu"));
    EXPECT_EQ(unfinished("3 faults", [&] { model().check(without); }).outcome, Outcome::Failed);
    npu->set_fault_rate(fault, 0);
    EXPECT_FALSE(model().check(session).fell_back);
  }
}

TEST(Session, ShakesHandsOnConfigurationAndVersion) {
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "compiled for ethos-u55-128", [] {
    Session(model().package, {}, {std::make_shared<Device>("ethos-u55-256")});
  }));
  const Deployed described(two_calls("hybrid"));
  const auto other = std::make_shared<Device>("hybrid", DeviceOptions{{"rows=64"}});
  EXPECT_TRUE(
      fails_with(ErrorKind::BadInput, "CONFIG", [&] { Session(described.package, {}, {other}); }));
  const auto npu = device();
  Session session(model().package, {}, {npu});
  npu->update_firmware({"version=2.0.0"});
  const Inference record = model().check(session);
  EXPECT_EQ(std::pair(record.error, record.fell_back), std::pair(DeviceError::Incompatible, true));
  npu->update_firmware({"version=1.9.0"});
  EXPECT_EQ(model().check(session).faults, 0);
}

TEST(Session, ReservationsCannotTakeAll) {
  const auto npu = device();
  std::optional<Session> first(Session(model().package, {}, {npu, {0, 0.6}}));
  const auto second = [&] { Session(model().package, {}, {npu, {0, 0.4}}); };
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "30% is left", second));
  first.reset();
  second();
}

TEST(Session, EndsAtItsDeadlineOrWhenCancelledAndWritesNothing) {
  const auto npu = device({.settings = {"gate_after_us=0"}});
  Session session(model().package, {}, {npu});
  const double whole = model().check(session).latency_ms;
  Bytes output;
  for (int step = 0; step < 200; ++step) {
    npu->idle(1);
    // Most of the time is the CPU's layer, and the NPU's calls are near the ends.
    const double deadline = whole * (step < 100 ? step / 1000. : 0.9 + (step - 100) / 1000.);
    const Inference late =
        unfinished("deadline", [&] { model().check(session, 0, output, {deadline}); });
    EXPECT_EQ(late.outcome, Outcome::Late);
    EXPECT_LE(late.latency_ms, deadline + 0.005);
    EXPECT_EQ(output, Bytes(output.size()));
    model().check(session, 1);
  }
  model().check(session, 0, {whole});
  const std::atomic<bool> cancelled = true;
  EXPECT_EQ(unfinished("cancelled", [&] { model().check(session, 0, {.cancelled = &cancelled}); })
                .npu_calls,
            0);
}

TEST(Session, SeveralInFlightOverlapCpuAndNpuAndRepeatExactly) {
  // A host that takes about as long for its layers as the NPU does.
  const auto run = [](int in_flight) {
    Session session(model().package, {}, {device({{"host.clock_mhz=10000"}}), {}, in_flight});
    std::vector<Bytes> results(20, Bytes(model().outputs[0].size()));
    std::vector<Input> inputs;
    std::vector<Output> outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      const ByteSpan bytes = model().inputs[i % Deployed::kSamples].bytes();
      inputs.push_back({bytes.data(), bytes.size()});
      outputs.push_back({results[i].data(), results[i].size()});
    }
    std::vector<Request> requests;
    for (size_t i = 0; i < results.size(); ++i)
      requests.push_back({{&inputs[i], 1}, {&outputs[i], 1}});
    session.run_many(requests);
    const int64_t before = allocations();
    session.run_many(requests);
    EXPECT_EQ(allocations(), before);
    double end = 0;
    double npu = 0;
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_EQ(results[i], model().outputs[i % Deployed::kSamples]);
      const Inference& record = requests[i].result;
      end = std::max(end, record.start_ms + record.latency_ms);
      npu += record.load_ms + record.compute_ms + record.store_ms;
    }
    return std::pair(end - requests[0].result.start_ms, npu);
  };
  const auto [serial, npu] = run(1);
  const double overlapped = run(3).first;
  EXPECT_GE(overlapped, std::max(npu, serial - npu));
  EXPECT_LT(overlapped, 1.1 * std::max(npu, serial - npu));
  EXPECT_LT(overlapped, 0.75 * serial);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(run(3).first, overlapped);
}

runtime::Offer offer_of(std::vector<Plan> plans) {
  return {std::make_shared<Bundle>(load_target("cpu"), std::vector{Variant{std::move(plans)}})};
}

float run_scalar(runtime::Session& session, float x, const RunLimits& limits = {},
                 Inference* record = nullptr) {
  float y = 0;
  const Input from{&x, sizeof x};
  const Output to{&y, sizeof y};
  const Inference result = session.run({&from, 1}, {&to, 1}, limits);
  if (record) *record = result;
  return y;
}

TEST(Session, KeepsStateUntilAnInferenceEndsEarly) {
  runtime::Session session(offer_of({{"cpu", parse_graph(R"(input %x: float32[1]
%s: float32[1] = Scratch() is_state=true variable="sum"
%old: float32[1] = ReadState(%s)
%y: float32[1] = Binary(%old, %x) kind=add
= WriteState(%s, %y)
output %y
)")}}),
                           {.keeps_state = true});
  const int64_t before = allocations();
  EXPECT_EQ(run_scalar(session, 2), 2);
  EXPECT_EQ(run_scalar(session, 3), 5);
  EXPECT_EQ(allocations(), before);
  const std::atomic<bool> cancelled = true;
  run_scalar(session, 1, {.cancelled = &cancelled});
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "state was lost", [&] { run_scalar(session, 1); }));
  session.reset_state();
  EXPECT_EQ(run_scalar(session, 7), 7);
}

TEST(Session, AllocatesNothingForAnOutputWhoseSizeDependsOnTheData) {
  runtime::Session session(offer_of({{"cpu", parse_graph(R"(input %flags: bool[3]
const %rows: int8[2, 3] = [1, 2, 3, 4, 5, 6]
%places: int64[3], %count: int64[] = NonZero(%flags)
%picked: int8[2, 3] = Gather(%rows, %places) axis=1
%y: int8[2, 3] = Trim(%picked, %count) axis=1
output %y
)")}}),
                           {});
  const uint8_t flags[] = {1, 0, 1};
  int8_t picked[6];
  int64_t shape[2];
  const Input from{flags, sizeof flags};
  const Output to{picked, sizeof picked, shape};
  const int64_t before = allocations();
  session.run({&from, 1}, {&to, 1}, {});
  EXPECT_EQ(allocations(), before);
  EXPECT_THAT(shape, testing::ElementsAre(2, 2));
  EXPECT_THAT(std::vector(picked, picked + 4), testing::ElementsAre(1, 3, 4, 6));
}

TEST(Session, TakesAnyByteButZeroForTrue) {
  runtime::Session session(offer_of({{"cpu", parse_graph(R"(input %flags: bool[3]
input %one: bool[]
%y: bool[3] = Binary(%flags, %one) kind=xor
output %y
)")}}),
                           {});
  const uint8_t flags[] = {0, 1, 255}, one = 2;
  uint8_t negated[3];
  const Input from[] = {{flags, sizeof flags}, {&one, 1}};
  const Output to{negated, sizeof negated};
  const int64_t before = allocations();
  session.run(from, {&to, 1}, {});
  EXPECT_EQ(allocations(), before);
  EXPECT_THAT(negated, testing::ElementsAre(1, 0, 0));
}

TEST(Session, AllocatesNothingForReferenceCodeWithinALoopAndABranch) {
  runtime::Session session(offer_of({{"cpu", parse_graph(R"(input %x: float32[1]
const %limit: int32[] = [3]
const %go: bool[] = [1]
{
  input %i: int64[]
  input %a: float32[1]
  const %go: bool[] = [1]
  {
    input %a: float32[1]
    %b: float32[1] = Unary(%a) kind=sin
    output %b
  }
  {
    input %a: float32[1]
    %b: float32[1] = Unary(%a) kind=cos
    output %b
  }
  %later: bool[] = Cast(%i)
  %b: float32[1] = If(%later, %a) then=graph else=graph
  output %go
  output %b
}
%y: float32[1], %count: int64[] = Loop(%limit, %go, %x) body=graph carried=1
output %y
)")}}),
                           {});
  const int64_t before = allocations();
  const float found = run_scalar(session, 2);
  EXPECT_EQ(allocations(), before);
  EXPECT_FLOAT_EQ(found, std::sin(std::sin(std::cos(2.F))));
}

/// Multiplies one number by its factor, in the host's time.
struct Gpu : runtime::Accelerator {
  struct Queue : runtime::Channel {
    Queue(const Gpu& owner, runtime::Flight& own) : gpu(owner), flight(own) {}

    cpu::Step step_for(const Graph& graph, const Node& node) override {
      if (!usage(graph, node)) return {};
      return [this](cpu::Buffers inputs, cpu::Buffers outputs) {
        ++flight.record.npu_calls;
        if (gpu.is_broken) flight.record.outcome = Outcome::Failed;
        store(outputs[0].data(),
              gpu.is_broken ? -1 : gpu.factor * load<float>(inputs.back().data()));
      };
    }
    std::optional<runtime::Usage> usage(const Graph&, const Node& node) override {
      const auto* call = node.as<ops::Delegate>();
      if (!call || call->backend != gpu.backend) return std::nullopt;
      return runtime::Usage{.device_seconds = 1e-6};
    }
    void read(runtime::DeviceConditions& conditions) const override {
      conditions.celsius = gpu.celsius;
    }

    const Gpu& gpu;
    runtime::Flight& flight;
  };

  std::unique_ptr<runtime::Channel> open(runtime::Flight& flight) override {
    return std::make_unique<Queue>(*this, flight);
  }

  std::string backend = "shader";
  float factor = 2;
  bool is_broken = false;
  double celsius = 30;
};

TEST(Session, TakesAThirdKindOfDevice) {
  const auto gpu = std::make_shared<Gpu>();
  const Graph on_gpu = parse_graph(R"(input %x: float32[1]
const %code: uint8[1] = [0]
%y: float32[1] = NpuCall(%code, %x) instruction_set="shader" own_operands=0
output %y
)");
  const Graph on_cpu =
      parse_graph("input %x: float32[1]\n%y: float32[1] = Binary(%x, %x) kind=add\noutput %y\n");
  runtime::Session session(offer_of({{"gpu", on_gpu}, {"cpu", on_cpu}}),
                           {.devices = {gpu}, .policy = Policy{.hot_celsius = 80}});
  const auto plan_that_doubles = [&] {
    Inference record;
    EXPECT_EQ(run_scalar(session, 4, {}, &record), 8);
    return std::pair(std::string(record.plan), record.fell_back);
  };
  EXPECT_EQ(plan_that_doubles(), std::pair(std::string("gpu"), false));
  gpu->is_broken = true;
  EXPECT_EQ(plan_that_doubles(), std::pair(std::string("cpu"), true));
  gpu->celsius = 90;
  EXPECT_EQ(plan_that_doubles(), std::pair(std::string("cpu"), false));
}

TEST(Session, RunsAGraphThatIsSplitOverTwoAcceleratorsAndTheCpu) {
  using namespace compiler;
  const Graph graph = parse_graph(R"(input %x: float32[1]
const %three: float32[1] = [3]
%a: float32[1] = Binary(%x, %x) kind=add
%b: float32[1] = Unary(%a) kind=sin
%c: float32[1] = Binary(%b, %three) kind=mul
%y: float32[1] = Binary(%c, %c) kind=add
output %y
)");
  const auto doubler = std::make_shared<Gpu>();
  const auto tripler = std::make_shared<Gpu>();
  tripler->backend = "dsp";
  tripler->factor = 3;
  const auto linked = [&](const Reasons& of_doubler) {
    const Reasons reasons[] = {of_doubler, {"it adds", "it is a sine", {}, "it adds"}};
    const DelegateKind kinds[] = {{doubler->backend}, {tripler->backend}};
    return link(graph, partition(graph, devices_by(reasons)), kinds);
  };
  runtime::Session session(
      offer_of({{"both", linked({{}, "it is a sine", "it multiplies", {}})},
                {"tripler", linked(Reasons(4, "it is left out"))},
                {"cpu", graph}}),
      {.devices = {doubler, tripler}, .policy = Policy{.hot_celsius = 80, .dwell = 0}});
  const auto plan_and_calls = [&] {
    Inference record;
    EXPECT_FLOAT_EQ(run_scalar(session, 0.5, {}, &record), 6 * std::sin(1.F));
    return std::pair(std::string(record.plan), record.npu_calls);
  };
  EXPECT_EQ(plan_and_calls(), std::pair(std::string("both"), 3));
  doubler->celsius = 90;
  EXPECT_EQ(plan_and_calls(), std::pair(std::string("tripler"), 1));
  tripler->celsius = 90;
  EXPECT_EQ(plan_and_calls(), std::pair(std::string("cpu"), 0));
}

}  // namespace
}  // namespace tg
