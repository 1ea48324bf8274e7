#include <algorithm>

#include "backends/ethos_u/memories.hpp"
#include "backends/ethos_u85/parts.hpp"
#include "target/section.hpp"

namespace tg::ethos_u::u85 {
namespace {

OutputRates read_output_rates(Section section) {
  const auto cycles = [&](const char* key) { return section.number(key, 1e-3, 1e3); };
  const OutputRates rates{cycles("to_8"),      cycles("to_16"),    cycles("to_32"),
                          cycles("to_64"),     cycles("wide"),     cycles("wide_to_32"),
                          cycles("reordered"), cycles("resize_8"), cycles("resize_16"),
                          cycles("divide")};
  section.finish();
  return rates;
}

void read_rates(Section section, Rates& rates, Description& own) {
  const auto rate = [&](const char* key) { return section.number(key, 0.1, 1e4); };
  rates.beat_bytes = section.power_of_two("beat_bytes", 1, 256);
  rates.max_burst_bytes = section.power_of_two("max_burst_bytes", rates.beat_bytes, 4096);
  rates.weights_per_cycle = rate("weights_per_cycle");
  rates.least_pool_cycles = section.integer("least_pool_cycles", 1, 1024);
  own.zeros_per_cycle = rate("zeros_per_cycle");
  own.fast_bytes_per_cycle = rate("fast_bytes_per_cycle");
  own.fast_weights_per_cycle = rate("fast_weights_per_cycle");
  rates.launch_cycles = section.number("start_cycles", 0, 1e6);
  rates.read_buffers = own.configuration->read_buffers;
  section.finish();
}

}  // namespace

void read_npu(Section& top, Section& section, Target& target) {
  constexpr int64_t kProductNumber = 2;
  constexpr int64_t kTableBanks = 2;
  Npu& npu = target.npu.value();
  Description own;
  npu.product = kProductNumber;
  npu.macs_per_array =
      section.power_of_two("macs", configurations().front().macs, configurations().back().macs);
  own.configuration =
      &*std::ranges::find(configurations(), npu.macs_per_array, &Configuration::macs);
  npu.micro_block =
      std::ranges::min(own.configuration->micro_blocks, {}, [](const MicroBlock& one) {
        return one.shape.channels;
      }).shape;
  npu.max_block = kMaxBlock;
  npu.kernels_in_flight = 2;
  npu.transfers_in_flight = 4;
  npu.local_memory = {
      .banks = kTableBanks, .bank_bytes = kTableBytes / kTableBanks, .table_banks = kTableBanks};
  npu.limits = read_limits(section.section("limits"));
  read_rates(section.section("rates"), npu.rates, own);
  own.output = read_output_rates(section.section("output_cycles_per_element"));
  npu.rates.writes_in_bricks = true;
  npu.rates.is_round_robin = true;
  npu.has_counters = true;
  // Peaks are stated in products of 8 bits, whatever the integers are.
  for (const NumberType type : {NumberType::Int4, NumberType::Int8, NumberType::Int16})
    npu.peak_macs.by_type[static_cast<size_t>(type)] = static_cast<double>(npu.macs_per_array);
  npu.description = own;
  read_memories(top, target);
}

}  // namespace tg::ethos_u::u85
