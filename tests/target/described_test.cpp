#include "backends/described/engines.hpp"
#include "support/errors.hpp"
#include "target/fields.hpp"

namespace tg {
namespace {

const std::string kChip = "format = 1\nextends = \"hybrid\"\n";

TEST(DescribedTarget, ReadsTheSameWithAByteOrderMarkAndCrLf) {
  const Target plain = parse_target("chip", kChip + "[npu.array]\nrows = 8\n");
  const Target saved =
      parse_target("chip",
                   "\xEF\xBB\xBF"
                   "format = 1\r\nextends = \"hybrid\"\r\n[npu.array]\r\nrows = 8\r\n");
  EXPECT_EQ(saved.text, plain.text);
  EXPECT_EQ(saved.npu->peak_macs[NumberType::Int8], 8 * 32);
}

TEST(DescribedTarget, AWrongFileNamesTheLineAndTheFix) {
  const std::pair<const char*, const char*> cases[] = {
      {"[npu.array]\ncolums = 8", "did you mean 'columns'?"},
      {"[npu.array]\nrows = 0", "from 1 to 1024"},
      {"[npu.array]\ndataflows = [\"weight_stationary\"]", "weight-stationary"},
      {"[npu.array]\ndataflows = []", "output-stationary"},
      {"[npu]\nclock_mhz = 1.2e9", "if it is in Hz, write 1200"},
      {"[npu]\nclock_ghz = 1.2", "clock_mhz = 1200"},
      {"[npu]\nclock_mhz = \"1.2 GHz\"", "1200"},
      {"[memory.sram]\nsize_bytes = 4", "if it is in MiB, write 4194304"},
      {"[memory.sram]\nsize_kib = 512", "size_bytes = 524288"},
      {"[memory.dram]\nlatency_cycles = 100", "latency_ns"},
      {"[npu.vector]\nwidth_bytes = 96", "power of two"},
      {"npu.array = false\nnpu.vector = false", "without an engine"},
      {"[npu.array.macs_per_cell]\nfp16 = 1", "bfloat16, float32"},
      {"[npu]\nrows = 8", "array, vector"},
      {"[npu]\nwithout = [\"Gelu\"]", "Unary gelu"},
      {"[host]\nmemory = \"shared\"", "unified"},
  };
  for (const auto& entry : cases) {
    for (const char* words : {"line 4", entry.second}) {
      EXPECT_TRUE(fails_with(ErrorKind::BadInput, words, [&] {
        parse_target("chip", kChip + entry.first);
      })) << entry.first;
    }
  }
}

TEST(Settings, ReachKeysThatTheTargetLeavesOut) {
  const Target target = with_settings(
      load_target("hybrid"), {"accumulator_bits=24", "dram.size_bytes=1M", "limits.stride=2",
                              "array.macs_per_cell.float32=1", "without=Softmax"});
  EXPECT_EQ(target.npu->arithmetic.accumulator_bits, 24);
  EXPECT_EQ(target.arena.size_bytes, 1 << 20);
  EXPECT_EQ(target.npu->limits.stride, 2);
  EXPECT_EQ(described::engines_of(*target.npu).array->rates[NumberType::Float32], 1);
  EXPECT_EQ(target.npu->without, std::vector<std::string>{"Softmax"});
}

TEST(Settings, TakeTheEndOfAPathAndAUnit) {
  const Target target = with_settings(
      load_target("hybrid"), {"sram.size_bytes=1.5MiB", "npu.clock_mhz=2 GHz", "windows=im2col"});
  EXPECT_EQ(target.sram().size_bytes, 3 << 19);
  EXPECT_EQ(target.clock_hz(), 2e9);
  EXPECT_FALSE(described::engines_of(*target.npu).array->has_line_buffers);
  EXPECT_EQ(parse_target("stored", target.text).clock_hz(), 2e9);
  EXPECT_EQ(find_field(target, "array.rows"), "npu.array.rows");
  EXPECT_FALSE(find_field(load_target("simd"), "rows"));
}

}  // namespace
}  // namespace tg
