#include "backends/ethos_u55/target_file.hpp"

#include "backends/ethos_u/memories.hpp"
#include "target/section.hpp"

namespace tg::ethos_u::u55 {
namespace {

LocalMemory read_local_memory(Section section) {
  LocalMemory local;
  local.banks = section.integer("banks", 8, 63);
  local.bank_bytes = section.integer("bank_bytes", 1024, 1 << 20);
  local.output_banks = section.integer("output_banks", 0, local.banks / 4);
  local.table_banks = section.integer("table_banks", 0, local.banks / 4);
  local.input_granule = section.integer("input_granule", 1, local.banks);
  local.input32_granule = section.integer("input32_granule", 1, local.banks);
  local.accumulator32_granule = section.integer("accumulator32_granule", 1, local.banks);
  local.accumulator40_granule = section.integer("accumulator40_granule", 1, local.banks);
  section.finish();
  return local;
}

OutputCycles read_output_cycles(Section section) {
  const auto cycles = [&](const char* key) { return section.number(key, 1e-3, 1e3); };
  const OutputCycles output{cycles("scale"),          cycles("max_pool"), cycles("multiply"),
                            cycles("multiply_to_32"), cycles("add"),      cycles("unary_32"),
                            cycles("binary_32"),      cycles("table")};
  section.finish();
  return output;
}

void read_rates(Section section, int64_t arrays, Rates& rates) {
  rates.beat_bytes = section.power_of_two("beat_bytes", 1, 256);
  rates.max_burst_bytes = section.power_of_two("max_burst_bytes", rates.beat_bytes, 4096);
  rates.weights_per_cycle = section.number("weights_per_cycle", 0.1, 1e4);
  rates.depthwise_slowdown = section.integer("depthwise_slowdown", 1, 1024);
  rates.least_pool_cycles = section.integer("least_pool_cycles", 1, 1024);
  // The file may leave these three out. The defaults are those of ethos-u55-128.toml.
  int64_t weight_buffer = 1536;
  int64_t scale_buffer = 256;
  rates.launch_cycles = 50;
  section.take_integer("weight_buffer_bytes", weight_buffer, 16, 1 << 20);
  section.take_integer("scale_buffer_bytes", scale_buffer, 16, 1 << 20);
  section.take_number("start_cycles", rates.launch_cycles, 0, 1e6);
  rates.read_buffers = {.weights = weight_buffer * arrays, .scales = scale_buffer * arrays};
  section.finish();
}

}  // namespace

void read_npu(Section& top, Section& section, Target& target) {
  Npu& npu = target.npu.value();
  npu.product = section.integer("product", 0, 1);
  npu.arrays = section.integer("arrays", 1, 2);
  npu.macs_per_array = section.integer("macs_per_array", 1, 1 << 14);
  npu.micro_block = section.extent("micro_block");
  npu.max_block = section.extent("max_block");
  npu.kernels_in_flight = section.integer("kernels_in_flight", 1, 4);
  npu.transfers_in_flight = section.integer("transfers_in_flight", 1, 2);
  npu.local_memory = read_local_memory(section.section("local_memory"));
  npu.limits = read_limits(section.section("limits"));
  read_rates(section.section("rates"), npu.arrays, npu.rates);
  npu.rates.output = read_output_cycles(section.section("output_cycles_per_element"));
  npu.rates.writes_in_bricks = true;
  npu.rates.is_round_robin = true;
  npu.has_counters = true;
  // Peaks are stated in products of 8 bits, whatever the integers are.
  for (const NumberType type : {NumberType::Int4, NumberType::Int8, NumberType::Int16})
    npu.peak_macs.by_type[static_cast<size_t>(type)] =
        static_cast<double>(npu.arrays * npu.macs_per_array);
  read_memories(top, target);
}

}  // namespace tg::ethos_u::u55
