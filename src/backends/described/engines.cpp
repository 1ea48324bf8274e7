#include "backends/described/engines.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "target/section.hpp"
#include "target/target.hpp"

namespace tg::described {
namespace {

constexpr int64_t kTableBanks = 8;
constexpr int64_t kTableBankBytes = 2048;

/// No instruction of the native set is bound more tightly.
constexpr Limits kWidestLimits{.extent = 1 << 16,
                               .stride = 1 << 16,
                               .dilation = 1 << 16,
                               .kernel_height = 1 << 16,
                               .kernel_area = 1 << 16,
                               .padding = 1 << 12,
                               .padded_average = 1 << 7,
                               .weight_sum = INT32_MAX / 256};

TypeRates read_rates(Section section) {
  TypeRates rates;
  for (size_t type = 0; type < rates.by_type.size(); ++type) {
    const bool is_needed = type == static_cast<size_t>(NumberType::Int8);
    if (section.has(kNumberTypeNames[type]) || is_needed)
      rates.by_type[type] = section.number(kNumberTypeNames[type], is_needed ? 1e-3 : 0, 1024);
    if (rates.by_type[type] > 0 && rates.by_type[type] < 1e-3)
      section.reject(kNumberTypeNames[type], "must be at least 0.001, or 0 if it lacks the type");
  }
  section.finish();
  return rates;
}

SystolicArray read_array(Section section) {
  static constexpr const char* kWindows[] = {"im2col", "line-buffers"};
  SystolicArray array;
  array.rows = section.integer("rows", 1, 1024);
  array.columns = section.integer("columns", 1, 1024);
  for (const size_t index : section.choices("dataflows", kDataflowNames))
    array.dataflows.push_back(static_cast<Dataflow>(index));
  for (const size_t index : section.choices("windows", kWindows))
    (index == 0 ? array.has_im2col : array.has_line_buffers) = true;
  array.overlaps_folds = section.boolean("overlaps_folds");
  array.rates = read_rates(section.section("macs_per_cell"));
  section.finish();
  return array;
}

VectorUnit read_vector(Section section) {
  const VectorUnit vector{section.power_of_two("width_bytes", 4, 8192),
                          read_rates(section.section("macs_per_lane"))};
  section.finish();
  return vector;
}

CoreBuffers read_buffers(Section section) {
  const auto bytes = [&](const char* key) { return section.integer(key, 1 << 10, 1 << 30); };
  const CoreBuffers buffers{bytes("input_bytes"), bytes("weight_bytes"),
                            bytes("accumulator_bytes")};
  section.finish();
  return buffers;
}

Engines read_engines(Section& npu) {
  Engines engines;
  if (auto array = npu.unless_false("array")) engines.array = read_array(*array);
  if (auto vector = npu.unless_false("vector")) engines.vector = read_vector(*vector);
  if (!engines.array && !engines.vector)
    npu.reject(npu.last_written({"instruction_set", "array", "vector"}),
               "leaves the NPU without an engine: give it [npu.array], [npu.vector] or both");
  Section scalar = npu.section("scalar");
  engines.scalar_operations_per_cycle = scalar.number("operations_per_cycle", 1e-3, 64);
  scalar.finish();
  engines.function_operations = npu.number("function_operations", 1, 1024);
  engines.buffers = read_buffers(npu.section("buffers"));
  engines.channel_granule = npu.power_of_two("channel_granule", 1, 256);
  engines.prefers_nhcwb16 = npu.choice("layout", {"linear", "bricks"}) == "bricks";
  engines.reorder_bytes_per_cycle = npu.number("reorder_bytes_per_cycle", 0.1, 8192);
  engines.per_channel_scale_cycles = npu.number("per_channel_scale_cycles", 0, 1024);
  engines.launch_cycles = npu.number("launch_cycles", 0, 1e6);
  engines.engine_switch_cycles = npu.number("engine_switch_cycles", 0, 1e6);
  engines.barrier_cycles = npu.number("barrier_cycles", 0, 1e6);
  return engines;
}

double read_energy(Section& section) {
  return section.has("picojoules_per_byte") ? section.number("picojoules_per_byte", 0, 1e4) : 0;
}

Memory read_sram(Section section) {
  Memory sram{"sram"};
  sram.size_bytes = section.integer("size_bytes", 1 << 14, 1 << 30);
  sram.banks = section.integer("banks", 1, kMaxBanks);
  sram.beat_bytes = sram.max_burst_bytes = section.power_of_two("bank_width_bytes", 4, 4096);
  if (*sram.size_bytes < sram.banks * sram.beat_bytes)
    section.reject("size_bytes", "must be at least one line of each bank; raise it");
  sram.bytes_per_cycle = static_cast<double>(sram.banks * sram.beat_bytes);
  sram.read_latency_cycles = sram.write_latency_cycles = section.number("latency_cycles", 0, 1e4);
  sram.picojoules_per_byte = read_energy(section);
  sram.shared = section.has("shared") && section.boolean("shared");
  section.finish();
  return sram;
}

/// The DMA deals the bursts of every access out to all of its channels.
Memory read_dram(Section section, Section dma, Npu& npu) {
  Memory dram{.name = "dram", .external = true, .port = 1};
  const double cycles_per_ns = npu.rates.clock_hz / 1e9;
  if (section.has("size_bytes") && !section.is_text("size_bytes", "unlimited"))
    dram.size_bytes = section.integer("size_bytes", 1 << 14, int64_t{1} << 40);
  dram.bytes_per_cycle = section.number("gigabytes_per_second", 0.01, 1e4) / cycles_per_ns;
  dram.read_latency_cycles = dram.write_latency_cycles =
      section.number("latency_ns", 0, 1e4) * cycles_per_ns;
  dram.picojoules_per_byte = read_energy(section);
  dram.shared = !section.has("shared") || section.boolean("shared");
  section.finish();
  npu.transfers_in_flight = dma.integer("channels", 1, 32);
  dram.burst_bytes = dram.max_burst_bytes = dma.power_of_two("burst_bytes", 16, 4096);
  dram.reads_in_flight = dram.writes_in_flight =
      npu.transfers_in_flight * dma.integer("bursts_in_flight", 1, 1024);
  dma.finish();
  const auto wide_enough = std::bit_ceil(static_cast<uint64_t>(std::ceil(dram.bytes_per_cycle)));
  dram.beat_bytes = std::clamp<int64_t>(static_cast<int64_t>(wide_enough), 16, dram.burst_bytes);
  return dram;
}

/// What code that knows no family needs to know of the engines.
void state_abilities(const Engines& engines, Npu& npu) {
  const auto cores = static_cast<double>(npu.cores);
  for (size_t type = 0; type < npu.peak_macs.by_type.size(); ++type)
    npu.peak_macs.by_type[type] = cores * engines.peak_macs(static_cast<NumberType>(type));
  npu.scalar_operations_per_cycle = cores * engines.scalar_operations_per_cycle;
  if (engines.array) npu.engines.push_back(EngineKind::Array);
  if (engines.vector) npu.engines.push_back(EngineKind::Vector);
  npu.engines.push_back(EngineKind::Scalar);
  npu.prefers_nhcwb16 = engines.prefers_nhcwb16;
  npu.has_own_arithmetic = true;
  npu.rates.launch_cycles = engines.launch_cycles;
  npu.rates.engine_switch_cycles = engines.engine_switch_cycles;
  npu.rates.barrier_cycles = engines.barrier_cycles;
}

}  // namespace

bool Engines::accelerates(NumberType type) const { return peak_macs(type) > 0; }

double Engines::peak_macs(NumberType type) const {
  const int64_t lane_bytes = type <= NumberType::Int8 ? 1 : type == NumberType::Float32 ? 4 : 2;
  const int64_t lanes = vector ? vector->width_bytes / lane_bytes : 0;
  return std::max(
      array ? static_cast<double>(array->rows * array->columns) * array->rates[type] : 0,
      vector ? static_cast<double>(lanes) * vector->rates[type] : 0);
}

void read_npu(Section& section, Section memories, Target& target) {
  Npu& npu = target.npu.value();
  const Engines& engines = npu.description.emplace<Engines>(read_engines(section));
  npu.cores = section.integer("cores", 1, kMaxCores);
  state_abilities(engines, npu);
  npu.alignment_bytes = section.power_of_two("alignment_bytes", 16, 4096);
  npu.micro_block = {1, 1, engines.channel_granule};
  npu.kernels_in_flight = 2;
  // All that programs address of local memory is tables. Any core can read any of them.
  npu.local_memory = {
      .banks = kTableBanks * npu.cores, .bank_bytes = kTableBankBytes, .table_banks = kTableBanks};
  npu.limits = kWidestLimits;
  if (section.has("limits")) npu.limits = read_limits(section.section("limits"), &kWidestLimits);
  target.fast_scratch = read_sram(memories.section("sram"));
  target.constants = target.arena =
      read_dram(memories.section("dram"), section.section("dma"), npu);
  memories.finish();
  target.host.shares_weight_memory = true;
  npu.rates.port_lanes = npu.transfers_in_flight;
  npu.rates.beat_bytes = target.fast_scratch->beat_bytes;
  npu.rates.max_burst_bytes = target.arena.max_burst_bytes;
}

}  // namespace tg::described
