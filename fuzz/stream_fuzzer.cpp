// Any bytes as Ethos-U commands: decoded, checked, simulated, and taken through the text form.

#include <cstdio>
#include <cstdlib>
#include <map>
#include <utility>

#include "backends/ethos_u/payload.hpp"
#include "base/error.hpp"
#include "evaluation.hpp"
#include "npu/program/text.hpp"
#include "npu/sim/simulator.hpp"
#include "npu/sim/strict.hpp"

namespace tg {
namespace {

constexpr int64_t kRegionBytes = 4096;

// Valid programs for the fuzzer to change. Their kernels get blocks and weights later.
constexpr const char* kBasicPrograms[] = {
    "transfer from=constants+0:256 to=fast+0:256\n"
    "wait for=transfers\n"
    "add out=int8[4, 4, 8]@arena+512 a=int8[4, 4, 8]@arena+0 b=int8(1)\n"
    "add out=int8[4, 4, 8]@arena+512 a=int8[4, 4, 8]@arena+0 b=int8[4, 4, 8]@arena+128\n"
    "conv out=int8[4, 4, 8]bricks@arena+1024 in=int8[4, 4, 8]@arena+512 taps=[3, 3] "
    "pad=[1, 1, 1, 1]\n",

    "depthwise out=int8[2, 2, 40]bricks@arena+1024 in=int8[3, 3, 40]bricks@arena+0 taps=[2, 2]\n"
    "max_pool out=int8[2, 2, 40]bricks@arena+2048 in=int8[2, 2, 40]bricks@arena+1024\n"};

constexpr const char* kU85Programs[] = {
    "transfer from=constants+0:256 to=local+0:256\n"
    "wait for=transfers\n"
    "conv out=int8[2, 4, 8]@arena+512 in=int8[2, 4, 8]@arena+0 "
    "then add a=int8(member 0) b=int8[1, 1, 8]@arena+128 a.scale=[3, 2] "
    "then mul a=int8(member 1) b=int8(member 0) scale=[1, 6] function=table table=local+0:256\n",

    "sub out=int32[2, 2, 8]@arena+512 a=int16[2, 2, 8]@arena+0 b=int16(7) b.scale=[5, 1] "
    "then quotient prior=int32 a=int32(member 0) b=int32(3)\n"
    "greater out=int8[2, 2, 8]@arena+1024 a=int32[2, 2, 8]@arena+512 b=int32[2, 1, 1]@arena+64\n",

    // The simulator looks the results of such large kernels up in tables.
    "sum_pool out=int8[4, 8, 64]@arena+2048 in=int8[4, 8, 64]@arena+0 "
    "then sub a=int8(member 0) b=int8(9) scale=[3, 2]\n",

    "product out=int8[1, 6, 20]@arena+512 in=int8[1, 6, 8]@arena+0 "
    "factor=int8[1, 20, 8]@arena+128 transposed=1 scale=[1, 8]\n"
    "product out=int64[1, 6, 6]@arena+1024 in=int16[1, 6, 10]@arena+512 "
    "factor=int16[1, 6, 10]@arena+512 transposed=1\n",

    "resize_bilinear out=int8[4, 4, 8]@arena+512 in=int8[2, 2, 8]@arena+0 rows=[4, 2, -1] "
    "columns=[4, 2, -1] scale=[1, 4]\n"
    "resize_nearest out=int8[3, 6, 8]@arena+1024 in=int8[4, 4, 8]@arena+512 rows=[3, 4, 0] "
    "columns=[3, 2, 0]\n",

    "arg_max_x out=int32[2, 1, 8]@arena+512 in=int8[2, 5, 8]@arena+0 taps=[1, 5] round=floor\n"
    "arg_max_y out=int32[1, 2, 8]@arena+1024 in=int16[2, 2, 8]@arena+512 taps=[2, 1] round=floor\n",

    "load out=int32[1, 1, 8]@arena+512 load=1 addend=int32[1, 1, 8]@arena+256 keep=1\n"
    "conv out=int32[1, 1, 8]@arena+512 in=int8[1, 1, 8]@arena+0 resume=1 keep=1\n"
    "sum_pool out=int32[1, 1, 8]@arena+512 in=int8[2, 2, 8]@arena+0 taps=[2, 2] resume=1\n",

    "max_pool out=int8[3, 4, 20]@arena+512 out.order=chw out.strides=[12, 4, 0] "
    "out.tiles=[3, 20, 20] in=int8[3, 4, 20]@arena+0\n"
    "min_pool out=int8[3, 4, 20]bricks@arena+1024 out.order=reversed_w "
    "in=int8[3, 4, 20]@arena+512\n"
    "max_pool out=int8[3, 4, 20]@arena+2048 out.order=reversed_h "
    "in=int8[3, 4, 20]bricks@arena+1024\n",

    "conv out=int8[1, 2, 8]@arena+512 in=int8[1, 2, 8]@arena+0 fast_weights=1\n"
    "conv out=int8[1, 1, 8]@arena+1024 in=int8[1, 2, 8]@arena+512 taps=[1, 2] order=taps_first "
    "skip_zeros=1\n",

    "transfer from=arena+0:1 to=fast+0:1 length=8 counts=[3, 2] from.strides=[8, 32] "
    "to.strides=[8, 24] indexed=source indices=constants+0:1 indices.most=3\n"
    "wait for=transfers\n"
    "transfer from=fast+0:1 to=arena+512:1 length=8 counts=[6, 1] from.strides=[8, 0] "
    "to.strides=[16, 0] indexed=destination indices=constants+0:1 indices.most=3\n"
    "wait for=transfers\n"
    "abs out=int8[1, 4, 16]@arena+1024 a=int8[1, 4, 16]@arena+512\n"};

/// The commands of a valid program, without the stop, and its constants.
struct Seed {
  Bytes commands;
  Bytes constants;
  std::vector<size_t> value_bytes;  ///< The positions in `commands` that are no opcode's.
};

/// An NPU with its seeds. The fuzzer changes bytes of one and adds commands of its own, so that a
/// short input reaches deep.
struct Bench {
  explicit Bench(const char* target, std::span<const char* const> more_programs = {})
      : npu(*load_target(target).npu), isa(make_instruction_set(npu)) {
    for (const char* text : kBasicPrograms) add_seed(text);
    for (const char* text : more_programs) add_seed(text);
    for (const auto& [name, command] : settings) append_bytes(prologue, command);
  }

  void add_weights(Matrix& conv, Bytes& constants) const {
    const int64_t outputs = conv.output.shape.channels;
    Weights weights{{}, std::vector<int64_t>(outputs), std::vector<Scale>(outputs, {1, 4})};
    weights.values.resize(outputs * conv.y.taps * conv.x.taps *
                          (conv.sums_channels() ? conv.input.shape.channels : 1));
    for (size_t i = 0; i < weights.values.size(); i += 2) weights.values[i] = i % 3 ? 3 : -2;
    const EncodedWeights encoded = isa->encode_weights(conv, weights);
    conv.weights = encoded.weights;
    conv.channel_scales = encoded.channel_scales;
    for (auto* ranges : {&conv.weights, &conv.channel_scales}) {
      for (ByteRange& range : *ranges) range.offset += std::ssize(constants);
    }
    append_bytes(constants, encoded.bytes);
  }

  void add_seed(const char* text) {
    Program program = parse_programs(
        std::string("program format=1 kernels_in_flight=2 transfers_in_flight=1\n") + text)[0];
    Seed& seed = seeds.emplace_back();
    // These serve as indices and as a table.
    for (int32_t i = 0; i < 64; ++i) append(seed.constants, i % 4);
    for (Instruction& instruction : program.instructions) {
      if (auto* transfer = std::get_if<Transfer>(&instruction.what);
          transfer && !transfer->is_plain())
        transfer->fit_ranges();
      Kernel* kernel = instruction.kernel();
      if (!kernel) continue;
      const Blocking format =
          std::exchange(kernel->blocking, isa->legal_blockings(instruction).at(0));
      kernel->blocking.has_fast_weights = format.has_fast_weights;
      kernel->blocking.skips_zeros = format.skips_zeros;
      if (auto* conv = std::get_if<Matrix>(&instruction.what); conv && conv->has_weights())
        add_weights(*conv, seed.constants);
    }
    seed.constants.resize(kRegionBytes);
    const Bytes payload = isa->encode(program);
    // A seed that the checks refuse would leave them untried.
    check(isa->decode(payload, LayerTable()), seed.constants);
    const ByteSpan bytes = ethos_u::parse_payload(payload).commands;
    const std::vector<Command> commands = isa->commands(payload);
    seed.commands.assign(bytes.begin(), bytes.begin() + commands.back().offset);
    for (size_t i = 0; i + 1 < commands.size(); ++i) {
      const int64_t end = commands[i + 1].offset;
      for (int64_t at = commands[i].offset + 2; at < end; ++at) seed.value_bytes.push_back(at);
      if (commands[i].sets_register)
        settings[commands[i].name].assign(&bytes[commands[i].offset], &bytes[end]);
    }
  }

  void check(const Program& program, ByteSpan constants) const {
    verify(program,
           {kRegionBytes, kRegionBytes, kRegionBytes, 0, 0, 0, 0, 0, npu.local_memory.bytes()});
    ByteSet defined({{region::kConstants, 0, kRegionBytes}, {region::kArena, 0, kRegionBytes}});
    sim::check_strictly(program, npu, constants, {}, defined);
  }

  Npu npu;
  std::unique_ptr<InstructionSet> isa;
  std::vector<Seed> seeds;
  std::map<std::string_view, Bytes> settings;  ///< The last command that sets each register.
  Bytes prologue;                              ///< All of those commands.
};

[[noreturn]] void report(const char* what, const std::string& program) {
  std::fprintf(stderr, "%s:\n%s", what, program.c_str());
  std::abort();
}

void exercise(const Bench& bench, const Seed& seed, const Program& program) {
  static ThreadPool pool(1);
  const RegionSizes sizes{kRegionBytes, kRegionBytes, kRegionBytes};
  sim::Simulator simulator(program, bench.npu, sizes, pool);
  const std::string text = to_text({&program, 1});
  bool parses_back = false;
  succeeds([&] { parses_back = to_text(parse_programs(text)) == text; });
  if (!parses_back) report("its text does not parse back", text);

  const bool is_safe = succeeds([&] { bench.check(program, seed.constants); });
  // It is empty if the run faults, as on an index that is too large.
  const auto arena_after = [&](bool shuffled) {
    Bytes constants = seed.constants;
    Bytes arena(kRegionBytes);
    Bytes fast(kRegionBytes);
    std::mt19937_64 random(text.size());
    for (size_t at = 0; at < arena.size(); at += 8) store(&arena[at], random());
    const bool has_run = succeeds([&] {
      shuffled ? simulator.run_shuffled({constants, arena, fast}, random)
               : simulator.run({constants, arena, fast});
    });
    return has_run ? arena : Bytes();
  };
  const Bytes in_order = arena_after(false);
  if (arena_after(true) != in_order && is_safe)
    report("it passes the hazard checker, and depends on the order", text);
}

/// Applies `count` edits from the front of `rest`. Each has a position in two bytes, and a byte.
Bytes edited(const Seed& seed, int count, ByteSpan& rest) {
  Bytes commands = seed.commands;
  for (; count > 0 && rest.size() >= 3; --count, rest = rest.subspan(3))
    commands[seed.value_bytes[load<uint16_t>(rest.data()) % seed.value_bytes.size()]] ^= rest[2];
  return commands;
}

}  // namespace
}  // namespace tg

/// The first three bytes choose the NPU, the seed and the number of edits.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tg;
  static const Bench kBenches[] = {Bench("ethos-u55-32"),
                                   Bench("ethos-u55-128"),
                                   Bench("ethos-u65-512"),
                                   Bench("ethos-u85-128", kU85Programs),
                                   Bench("ethos-u85-256", kU85Programs),
                                   Bench("ethos-u85-512", kU85Programs),
                                   Bench("ethos-u85-1024", kU85Programs),
                                   Bench("ethos-u85-2048", kU85Programs)};
  if (size < 3) return 0;
  const Bench& bench = kBenches[data[0] % std::size(kBenches)];
  const Seed& seed = bench.seeds[data[1] % bench.seeds.size()];
  ByteSpan rest(data + 3, size - 3);
  succeeds([&] { bench.isa->decode(rest, LayerTable()); });
  succeeds([&] {
    Bytes commands;
    if (data[0] < 0xF0) {
      commands = bench.prologue;
      append_bytes(commands, edited(seed, data[2] % 32, rest));
    }
    append_bytes(commands, rest.first(rest.size() / 4 * 4));
    append<uint32_t>(commands, 0);
    exercise(bench, seed, bench.isa->decode(bench.isa->stream_of(commands), LayerTable()));
  });
  return 0;
}
