#include "devices/simulated/npu_client.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/math.hpp"
#include "graph/ops/delegate.hpp"
#include "npu/timing/host.hpp"

namespace tg::runtime {
namespace {

constexpr int64_t kBlockAlignment = 16;

/// Where a call's operands are for the NPU. Values of the board's arena stay together in one block,
/// since the stream reaches them through each other.
struct Layout {
  /// A block is `bytes` long, and starts `before` bytes ahead of the operand of `region`.
  struct Home {
    int region;
    int64_t before;
    int64_t bytes;
  };

  std::vector<Home> homes;
  std::vector<Block> blocks;
  std::array<Job::Region, region::kBindable> regions;
  int64_t sram_bytes = 0;
  int64_t other_bytes = 0;

  int add(const Home& home, bool is_in_sram, bool is_written) {
    int64_t& used = is_in_sram ? sram_bytes : other_bytes;
    used = round_up(used, kBlockAlignment);
    homes.push_back(home);
    blocks.push_back({{}, is_in_sram, used, is_written});
    used += home.bytes;
    return static_cast<int>(blocks.size()) - 1;
  }
};

Layout lay_out(const Graph& graph, const Node& call, const Target& target) {
  std::vector<ValueId> ids(call.inputs.begin() + ops::npu_operand::kConstants, call.inputs.end());
  const auto first_output = static_cast<int>(ids.size());
  ids.insert(ids.end(), call.outputs.begin(), call.outputs.end());
  ids.resize(std::min<size_t>(ids.size(), region::kBindable));
  const auto is_placed = [&](const Value& value) {
    return value.arena_offset && !value.is_constant();
  };
  int64_t start = INT64_MAX;
  int64_t end = 0;
  for (const ValueId id : std::span(ids).subspan(region::kArena)) {
    const Value& value = graph.values[id];
    if (!is_placed(value)) continue;
    start = std::min(start, *value.arena_offset);
    end = std::max(end, *value.arena_offset + value.type.bytes());
  }
  Layout layout;
  int arena = Job::Region::kNone;
  for (int number = region::kArena; number < std::ssize(ids); ++number) {
    const Value& value = graph.values[ids[number]];
    const auto same = std::find(ids.begin() + region::kArena, ids.end(), ids[number]) - ids.begin();
    if (number == region::kFastConstants && value.is_constant()) continue;
    if (same < number) {
      layout.regions[number] = layout.regions[same];
    } else if (is_placed(value)) {
      const int64_t offset = *value.arena_offset - start;
      if (arena == Job::Region::kNone)
        arena = layout.add({number, offset, end - start}, !target.fast_scratch, true);
      layout.regions[number] = {arena, offset};
    } else {
      const bool is_written = !value.is_constant() &&
                              (number <= region::kFastScratch || number >= first_output) &&
                              std::ranges::count(graph.inputs, ids[number]) == 0;
      layout.regions[number] = {layout.add({number, 0, value.type.bytes()},
                                           !target.fast_scratch || number == region::kFastScratch,
                                           is_written)};
    }
  }
  return layout;
}

Nanoseconds call_overhead(const Graph& graph, const Node& call, const Target& target) {
  const int64_t arena_bytes = graph.type(npu_input(call, ops::npu_operand::kArena)).bytes();
  return from_seconds(
      timing::call_overhead_cycles(arena_bytes, timing::tensor_bytes(graph, call), target) /
      target.clock_hz());
}

void add_to_record(const Job::Result& result, Inference& record) {
  ++record.npu_calls;
  record.faults += result.faults;
  if (result.faults > 0) record.error = result.error;
  record.outcome = result.outcome;
  record.queue_ms += to_ms(result.queue);
  record.dispatch_ms += to_ms(result.dispatch);
  record.load_ms += to_ms(result.load);
  record.compute_ms += to_ms(result.compute);
  record.store_ms += to_ms(result.store);
  record.recovery_ms += to_ms(result.recovery);
}

}  // namespace

struct NpuClient::Exposed {
  Exposed(Board& on, std::shared_ptr<TensorBytes> constant, ByteSpan part)
      : board(on),
        owner(std::move(constant)),
        bytes(part.size()),
        address(board.with_hardware(
            [&](Board::Hardware& hardware) { return hardware.driver.memory().expose(part); })) {}
  Exposed(const Exposed&) = delete;
  ~Exposed() {
    board.with_hardware([&](Board::Hardware& hardware) {
      hardware.device.forget(address);
      hardware.driver.memory().withdraw(address);
    });
  }

  Board& board;
  std::shared_ptr<TensorBytes> owner;
  size_t bytes;
  uint64_t address;
};

class NpuClient::NpuChannel final : public Channel {
 public:
  NpuChannel(NpuClient& owner, Flight& flight)
      : owner_(owner), board_(*owner.board_), flight_(flight), seat_(board_, owner.client_) {}
  ~NpuChannel() override {
    board_.with_hardware(
        [&](Board::Hardware& hardware) { hardware.driver.memory().release(slot_); });
  }

  cpu::Step step_for(const Graph& graph, const Node& node) override {
    if (!takes(node)) return {};
    const Value& constants = graph.values[npu_input(node, ops::npu_operand::kConstants)];
    if (!constants.is_constant() && constants.type.bytes() > 0)
      bad_input("its weights are not a constant");
    Layout layout = lay_out(graph, node, board_.target());
    const auto call = std::make_shared<Call>();
    call->commands = commands_of(graph, node);
    if (constants.is_constant()) call->constants = owner_.expose(constants.data, *constants.data);
    if (const Value* fast = fast_constants_of(graph, node))
      call->fast_constants = owner_.expose(fast->data, *fast->data);
    call->homes = std::move(layout.homes);
    call->call_overhead = call_overhead(graph, node, board_.target());
    call->job = {&owner_.client_,
                 &slot_,
                 call->commands->address,
                 static_cast<uint32_t>(call->commands->bytes),
                 call->constants ? call->constants->address : 0,
                 call->fast_constants ? call->fast_constants->address : 0,
                 cost_of(*call->commands).cycles,
                 std::move(layout.blocks),
                 layout.regions};
    board_.with_hardware([&](Board::Hardware& hardware) {
      hardware.driver.memory().reserve(slot_, layout.sram_bytes, layout.other_bytes);
    });
    return [this, call](cpu::Buffers inputs, cpu::Buffers outputs) { run(*call, inputs, outputs); };
  }

  std::optional<Usage> usage(const Graph& graph, const Node& node) override {
    if (!takes(node)) return std::nullopt;
    const Target& target = board_.target();
    const sim::StreamCost cost = cost_of(*commands_of(graph, node));
    Usage usage =
        host_usage(target, to_seconds(call_overhead(graph, node, target)) * target.clock_hz());
    usage.device_seconds = cost.cycles / target.clock_hz();
    usage.bus_seconds = usage.device_seconds * (cost.load_share + cost.store_share);
    usage.joules += board_.with_hardware([&](Board::Hardware& hardware) {
      return hardware.device.joules_of(cost) + hardware.device.idle_watts() * usage.device_seconds;
    });
    return usage;
  }

  Clock* clock() override { return &seat_; }

  void read(DeviceConditions& conditions) const override {
    const DeviceReadings& readings = seat_.readings();
    conditions.celsius = readings.celsius;
    conditions.warning_celsius = readings.warning_celsius;
    conditions.share_of_others = readings.share_of_others;
    conditions.clock_share = readings.clock_hz / board_.target().clock_hz();
    conditions.bus_share = readings.bus_share;
  }

  void read(Inference& record) const override {
    record.celsius = seat_.readings().celsius;
    record.volts = seat_.readings().volts;
    record.clock_mhz = seat_.readings().clock_hz / 1e6;
  }

 private:
  struct Call {
    std::shared_ptr<const Exposed> commands;
    std::shared_ptr<const Exposed> constants;
    std::shared_ptr<const Exposed> fast_constants;
    std::vector<Layout::Home> homes;
    Nanoseconds call_overhead = 0;
    Job job;
  };

  bool takes(const Node& node) const {
    const auto* call = node.as<ops::Delegate>();
    return call && call->backend == owner_.compiled_for_.backend->delegate();
  }

  std::shared_ptr<const Exposed> commands_of(const Graph& graph, const Node& call) {
    const Value& program = graph.values[call.inputs[ops::Delegate::kProgram]];
    if (!program.is_constant()) bad_input("its NPU program is not a constant");
    const Payload payload = make_instruction_set(owner_.compiled_for_)->payload_of(*program.data);
    board_.with_hardware([&](Board::Hardware& hardware) {
      hardware.driver.check_compatible(payload.architecture, payload.configuration);
    });
    return owner_.expose(program.data, payload.commands);
  }

  sim::StreamCost cost_of(const Exposed& commands) {
    return board_.with_hardware([&](Board::Hardware& hardware) {
      return hardware.device.prepare(commands.address, static_cast<uint32_t>(commands.bytes));
    });
  }

  void run(Call& call, cpu::Buffers inputs, cpu::Buffers outputs) {
    Job& job = call.job;
    for (size_t i = 0; i < job.blocks.size(); ++i) {
      const auto [number, before, bytes] = call.homes[i];
      const size_t operand = number + ops::npu_operand::kConstants;
      uint8_t* at =
          (operand < inputs.size() ? inputs[operand] : outputs[operand - inputs.size()]).data();
      job.blocks[i].home = {at - before, static_cast<size_t>(bytes)};
    }
    job.deadline = flight_.deadline;
    job.cancelled = flight_.cancelled;
    const Nanoseconds dispatch = call.call_overhead / 2;
    seat_.spend(dispatch);
    seat_.run(job);
    Inference& record = flight_.record;
    add_to_record(job.result, record);
    record.dispatch_ms += to_ms(dispatch);
    if (record.outcome != Outcome::Done) return;
    seat_.spend(call.call_overhead - dispatch);
    record.notify_ms += to_ms(call.call_overhead - dispatch);
  }

  NpuClient& owner_;
  Board& board_;
  Flight& flight_;
  Board::Seat seat_;
  Slot slot_;
};

NpuClient::NpuClient(std::shared_ptr<Board> board, Npu compiled_for, const Claim& claim)
    : board_(std::move(board)), compiled_for_(std::move(compiled_for)), client_{claim} {
  board_->with_hardware([&](Board::Hardware& hardware) {
    hardware.driver.queue().admit(client_, hardware.device.now());
  });
}

NpuClient::~NpuClient() {
  board_->with_hardware(
      [&](Board::Hardware& hardware) { hardware.driver.queue().dismiss(client_); });
}

std::unique_ptr<Channel> NpuClient::open(Flight& flight) {
  return std::make_unique<NpuChannel>(*this, flight);
}

std::shared_ptr<const NpuClient::Exposed> NpuClient::expose(
    const std::shared_ptr<TensorBytes>& constant, ByteSpan part) {
  const std::lock_guard lock(mutex_);
  const auto found = exposed_.find(part.data());
  std::shared_ptr<const Exposed> exposed = found == exposed_.end() ? nullptr : found->second.lock();
  if (exposed && exposed->bytes == part.size()) return exposed;
  // Now and then, so that shapes which come and go leave nothing behind.
  if (std::has_single_bit(exposed_.size()))
    std::erase_if(exposed_, [](const auto& entry) { return entry.second.expired(); });
  exposed = std::make_shared<Exposed>(*board_, constant, part);
  exposed_[part.data()] = exposed;
  return exposed;
}

}  // namespace tg::runtime
