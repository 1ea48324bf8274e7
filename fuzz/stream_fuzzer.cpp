// Any bytes as Ethos-U commands: decoded, checked, simulated, and taken through the text form.

#include <cstdlib>

#include "backends/ethos_u/payload.hpp"
#include "base/error.hpp"
#include "npu/program/text.hpp"
#include "npu/sim/simulator.hpp"
#include "npu/sim/strict.hpp"

namespace tg {
namespace {

constexpr int64_t kRegionBytes = 4096;

/// An NPU with constants and the commands of a valid program. Those come before the fuzzer's own,
/// so that every register is set and one changed word reaches deep.
struct Bench {
  explicit Bench(const char* target)
      : npu(*load_target(target).npu), isa(make_instruction_set(npu)) {
    Program program = parse_programs(
        "program format=1 kernels_in_flight=2 transfers_in_flight=1\n"
        "transfer from=constants+0:256 to=fast+0:256\n"
        "wait for=transfers\n"
        "add out=int8[4, 4, 8]@arena+512 a=int8[4, 4, 8]@arena+0 b=int8(1) clamp=[-128, 127]\n"
        "add out=int8[4, 4, 8]@arena+512 a=int8[4, 4, 8]@arena+0 b=int8[4, 4, 8]@arena+128 "
        "clamp=[-128, 127]\n"
        "conv out=int8[4, 4, 8]bricks@arena+1024 in=int8[4, 4, 8]@arena+512 taps=[3, 3] pad=[1, 1, "
        "1, 1] clamp=[-128, 127]\n")[0];
    for (Instruction& instruction : program.instructions) {
      if (Kernel* kernel = instruction.kernel())
        kernel->blocking = isa->legal_blockings(instruction).back();
    }
    auto& conv = std::get<Matrix>(program.instructions.back().what);
    const EncodedWeights encoded = isa->encode_weights(
        conv, {std::vector<int16_t>(576, 3), std::vector<int64_t>(8), std::vector<Scale>(8)});
    conv.weights = encoded.weights;
    conv.channel_scales = encoded.channel_scales;
    constants = encoded.bytes;
    constants.resize(kRegionBytes);
    const Bytes payload = isa->encode(program);
    const ByteSpan commands = ethos_u::parse_payload(payload).commands;
    prologue.assign(commands.begin(), commands.end() - 4);
  }

  Npu npu;
  std::unique_ptr<InstructionSet> isa;
  Bytes constants;
  Bytes prologue;
};

template <class Body>
bool succeeds(const Body& body) {
  try {
    body();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) std::abort();
    return false;
  }
}

void exercise(const Bench& bench, const Program& program) {
  static ThreadPool pool(1);
  const RegionSizes sizes{kRegionBytes, kRegionBytes, kRegionBytes};
  sim::Simulator simulator(program, bench.npu, sizes, pool);
  const std::string text = to_text({&program, 1});
  if (!succeeds([&] { TG_ASSERT(to_text(parse_programs(text)) == text); })) std::abort();

  ByteSet defined({{region::kConstants, 0, kRegionBytes}, {region::kArena, 0, kRegionBytes}});
  const bool is_safe =
      succeeds([&] { sim::check_strictly(program, bench.npu, bench.constants, {}, defined); });
  const auto arena_after = [&](bool shuffled) {
    Bytes constants = bench.constants;
    Bytes arena(kRegionBytes);
    Bytes fast(kRegionBytes);
    std::mt19937_64 random(program.instructions.size());
    for (uint8_t& byte : arena) byte = static_cast<uint8_t>(random());
    shuffled ? simulator.run_shuffled({constants, arena, fast}, random)
             : simulator.run({constants, arena, fast});
    return arena;
  };
  const Bytes in_order = arena_after(false);
  // What the hazard checker passes must not depend on the order.
  if (arena_after(true) != in_order && is_safe) std::abort();
}

}  // namespace
}  // namespace tg

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tg;
  static const Bench kBenches[] = {Bench("ethos-u55-32"),  Bench("ethos-u55-128"),
                                   Bench("ethos-u65-512"), Bench("ethos-u85-128"),
                                   Bench("ethos-u85-512"), Bench("ethos-u85-2048")};
  if (size == 0) return 0;
  const Bench& bench = kBenches[data[0] % std::size(kBenches)];
  const ByteSpan rest(data + 1, size - 1);
  succeeds([&] { bench.isa->decode(rest, LayerTable()); });
  succeeds([&] {
    Bytes commands = data[0] & 0x80 ? Bytes() : bench.prologue;
    append_bytes(commands, rest.first(rest.size() / 4 * 4));
    append<uint32_t>(commands, 0);
    exercise(bench, bench.isa->decode(bench.isa->stream_of(commands), LayerTable()));
  });
  return 0;
}
