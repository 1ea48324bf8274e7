#include "npu/timing/timeline.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace tg::timing {

std::string_view name(Spent spent) {
  static constexpr std::string_view kNames[] = {
      "mac_array",      "output_unit", "weight_decoder", "weight_reads", "input_reads",
      "output_writes",  "transfer",    "commands",       "vector_unit",  "scalar_unit",
      "bank_conflicts", "launch",      "barriers",       "idle_cores"};
  return kNames[static_cast<size_t>(spent)];
}

std::string_view name(Hold hold) {
  static constexpr std::string_view kNames[] = {"none",        "kernel_queue",  "transfer_queue",
                                                "kernel_wait", "transfer_wait", "unit_busy",
                                                "blockdep",    "local_memory"};
  return kNames[static_cast<size_t>(hold)];
}

void Breakdown::add(const Breakdown& other) {
  for (size_t i = 0; i < kSpentKinds; ++i) cycles[i] += other.cycles[i];
}

double Breakdown::total() const { return std::accumulate(cycles.begin(), cycles.end(), 0.0); }

double Breakdown::computing() const {
  return (*this)[Spent::MacArray] + (*this)[Spent::OutputUnit] + (*this)[Spent::VectorUnit] +
         (*this)[Spent::ScalarUnit];
}

double Breakdown::moving() const {
  return (*this)[Spent::WeightReads] + (*this)[Spent::InputReads] + (*this)[Spent::OutputWrites] +
         (*this)[Spent::Transfer] + (*this)[Spent::BankConflicts];
}

Spent Breakdown::largest() const {
  return static_cast<Spent>(std::max_element(cycles.begin(), cycles.end()) - cycles.begin());
}

std::vector<int64_t> Timeline::critical_path() const {
  if (instructions.empty()) return {};
  const auto last = std::max_element(instructions.begin(), instructions.end(),
                                     [](const auto& a, const auto& b) { return a.end < b.end; });
  std::vector<int64_t> path;
  for (int64_t at = last - instructions.begin(); at != InstructionTime::kNobody;
       at = instructions[at].waited_for) {
    path.push_back(at);
  }
  std::reverse(path.begin(), path.end());
  return path;
}

std::vector<Counter> counters(const std::vector<const Timeline*>& timelines,
                              const MemorySystem& memories, const RegisterMap& map) {
  Timeline all;
  InstructionTime sum;
  std::array<Traffic, kPorts> reads;
  std::array<Traffic, kPorts> writes;
  for (const Timeline* timeline : timelines) {
    all.cycles += timeline->cycles;
    all.overlap_stall_cycles += timeline->overlap_stall_cycles;
    all.local_memory_stall_cycles += timeline->local_memory_stall_cycles;
    for (const InstructionTime& time : timeline->instructions) {
      sum.spent.add(time.spent);
      sum.mac_cycles += time.mac_cycles;
      sum.decoder_cycles += time.decoder_cycles;
      sum.output_cycles += time.output_cycles;
      for (const StreamTraffic& stream : time.streams) {
        if (stream.memory == Access::kLocal) continue;
        auto& ports = &stream == &time[Stream::Output] ? writes : reads;
        ports[memories.memories()[stream.memory].port].add(stream.traffic);
      }
    }
  }
  using enum Counted;
  const std::map<Counted, double> totals{
      {Active, all.cycles},
      {OverlapStall, all.overlap_stall_cycles},
      {LocalMemoryStall, all.local_memory_stall_cycles},
      {MacActive, sum.mac_cycles},
      {MacWeightStall, sum.spent[Spent::WeightDecoder] + sum.spent[Spent::WeightReads]},
      {MacInputStall, sum.spent[Spent::InputReads]},
      {OutputActive, sum.output_cycles},
      {OutputWriteStall, sum.spent[Spent::OutputWrites]},
      {DecoderActive, sum.decoder_cycles},
      {DecoderReadStall, sum.spent[Spent::WeightReads]},
      {Port0Reads, reads[0].transactions},
      {Port0ReadBeats, reads[0].beats},
      {Port0Writes, writes[0].transactions},
      {Port0WriteBeats, writes[0].beats},
      {Port1Reads, reads[1].transactions},
      {Port1ReadBeats, reads[1].beats},
      {Port1Writes, writes[1].transactions},
      {Port1WriteBeats, writes[1].beats}};
  std::vector<Counter> list;
  for (const PmuEvent& event : map.events) {
    if (const auto total = totals.find(event.what); total != totals.end())
      list.push_back({std::string(event.name), std::llround(total->second)});
  }
  return list;
}

}  // namespace tg::timing
