// Checks the tensors against the memories, and finds the contract that would mend a failure.
#include <algorithm>
#include <map>

#include "base/math.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "qualify/qualify.hpp"

namespace tg::qualify {
namespace {

using enum ContractRow::Column;

constexpr const char* kRemedy = "compile the model again with --contract remedy.csv";

/// An SRAM that the NPU has to itself may be full.
double most_percent(const Memory& sram, const Criteria& limits) {
  return sram.shared ? limits.max_sram_percent : 100;
}

std::optional<Headroom> headroom_of(std::optional<int64_t> size, double percent) {
  if (!size) return std::nullopt;
  const auto usable = static_cast<int64_t>(static_cast<double>(*size) * percent / 100);
  return Headroom{usable, *size - usable};
}

Check fullness(const Profile& profile, const std::optional<Headroom>& headroom,
               const Criteria& limits) {
  const profile::MemoryUse& use = profile.memory;
  const Memory& sram = profile.target().sram();
  const std::string parts =
      profile.target().fast_scratch || use.interpreter_estimate == 0
          ? ""
          : fmt::format(" (of which {}{} for {})",
                        profile.target().deployment->traits.interpreter_hedge,
                        use.interpreter_estimate, profile.target().deployment->traits.interpreter);
  if (!headroom) {
    return Check::skipped(
        "sram",
        fmt::format("it takes {} bytes{} of an SRAM whose size the target does not state", use.sram,
                    parts),
        "give the size with --sram");
  }
  const int64_t size = headroom->start + headroom->bytes;
  return Check::of(
      "sram", use.sram <= headroom->start,
      fmt::format("it takes {} of {} bytes of SRAM{}, {:.1f}%; {}", use.sram, size, parts,
                  100 * profile::ratio(static_cast<double>(use.sram), static_cast<double>(size)),
                  sram.shared ? fmt::format("the limit is {}%", limits.max_sram_percent)
                              : "the NPU has it to itself"),
      fmt::format("{}, which keeps {} bytes free", kRemedy, headroom->bytes));
}

/// The checks of the other sizes that are known.
void add_size_checks(const Profile& profile, const Sizes& sizes, std::vector<Check>& checks) {
  const auto add = [&](const char* id, const char* what, int64_t used, std::optional<int64_t> size,
                       const char* remedy) {
    if (size)
      checks.push_back(Check::of(id, used <= *size,
                                 fmt::format("{} {} of {} bytes", what, used, *size), remedy));
  };
  const profile::MemoryUse& use = profile.memory;
  add("arena", "the planned tensors take", use.arena, sizes.arena_bytes,
      "compile the model again with --arena");
  if (profile.target().fast_scratch) {
    add("arena_memory", "outside the SRAM it takes", use.arena + use.interpreter_estimate,
        profile.target().arena.size_bytes, "compile the model again for this target");
  }
  add("flash", "its weights and commands take", sizes.stored_bytes, sizes.flash_bytes,
      "compile the model again with --flash");
}

/// If only the local memory has banks, a kernel's inputs, sums and table must lie apart in them.
Check local_conflicts(const Profile& profile) {
  std::vector<std::string> found;
  for (const profile::Call& call : profile.calls) {
    for (size_t i = 0; i < call.program.instructions.size(); ++i) {
      const Instruction& instruction = call.program.instructions[i];
      const Kernel* kernel = instruction.kernel();
      if (!kernel) continue;
      const Blocking& blocking = kernel->blocking;
      const bool overruns_sums =
          instruction.as<Matrix>() && blocking.input_end > blocking.accumulator_start;
      const bool overruns_table = kernel->stage.function == OutputStage::Function::Table &&
                                  kernel->stage.table.overlaps({region::kLocal, 0, blocking.end});
      if (overruns_sums || overruns_table) found.push_back(call.program.describe(i));
    }
  }
  return Check::of("bank_conflicts", found.empty(),
                   found.empty()
                       ? "no kernel's inputs, sums and table share a bank of local memory"
                       : fmt::format("buffers share banks of local memory in {}, first in {}",
                                     count_text(std::ssize(found), "kernel"), found[0]),
                   "compile the source model again, for this target");
}

/// Whether a tensor that the instruction touches shares a bank with another one while it runs.
bool meets_other_tensor(const Profile& profile, const profile::Call& call, size_t index,
                        const std::vector<profile::Buffer>& tensors) {
  const timing::InstructionTime& time = call.timeline.instructions[index];
  std::vector<ByteRange> touched = read_ranges(call.program.instructions[index]);
  std::ranges::copy(write_ranges(call.program.instructions[index]), std::back_inserter(touched));
  std::vector<const profile::Buffer*> alive;
  for (const profile::Buffer& tensor : tensors) {
    if (tensor.banks.size > 0 && tensor.start < call.start + time.end &&
        call.start + time.start < tensor.end)
      alive.push_back(&tensor);
  }
  return std::ranges::any_of(alive, [&](const profile::Buffer* own) {
    const auto banks = profile::bank_span(profile, own->banks);
    const auto shares = [&](const profile::Buffer* other) {
      const auto its = profile::bank_span(profile, other->banks);
      return other != own && its.first <= banks.second && banks.first <= its.second;
    };
    return std::ranges::any_of(
               touched, [&](const ByteRange& range) { return range.overlaps(own->range); }) &&
           std::ranges::any_of(alive, shares);
  });
}

/// A tensor's reader may also meet its own writer in a bank. No choice of banks avoids that, so it
/// does not count.
Check sram_conflicts(const Profile& profile, const std::vector<profile::Buffer>& tensors,
                     const Criteria& limits) {
  std::vector<double> by_layer(profile.layers.size());
  double cycles = 0;
  for (const profile::Call& call : profile.calls) {
    for (size_t i = 0; i < call.layer_of.size(); ++i) {
      const double lost = call.timeline.instructions[i].spent[timing::Spent::BankConflicts];
      if (lost > 0 && meets_other_tensor(profile, call, i, tensors))
        by_layer[call.layer_of[i]] += lost, cycles += lost;
    }
  }
  cycles = std::round(cycles);
  const double percent = 100 * profile::ratio(cycles, profile.cycles);
  std::string finding =
      fmt::format("bank conflicts between tensors take {:.0f} cycles, {:.3g}% of an inference",
                  cycles, percent);
  if (cycles > 0)
    finding += ", most in " +
               quote(profile.layers[std::ranges::max_element(by_layer) - by_layer.begin()].name);
  return Check::of(
      "bank_conflicts", percent <= limits.max_bank_conflict_percent,
      fmt::format("{}; the limit is {}%", finding, limits.max_bank_conflict_percent),
      fmt::format(
          "{}, which gives tensors that are in use together their own banks as far as there are "
          "enough. For what remains, raise banks or bank_width_bytes in the target, or "
          "max_bank_conflict_percent in the limits",
          kRemedy));
}

/// The tensors in SRAM that share one name and kind.
struct Tenant {
  ContractRow row;
  double start = INFINITY;
  double end = 0;
  int64_t banks = 1;
};

std::vector<Tenant> tenants_of(const Profile& profile, const std::vector<profile::Buffer>& tensors,
                               const std::vector<ContractRow>& rows) {
  std::map<std::pair<std::string, std::string>, std::vector<const profile::Buffer*>> groups;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (tensors[i].range.region == region::kFastScratch)
      groups[{rows[i][kKind], rows[i][kName]}].push_back(&tensors[i]);
  }
  std::vector<Tenant> tenants;
  for (const auto& [key, parts] : groups) {
    Tenant& tenant = tenants.emplace_back(Tenant{{{key.first, key.second}}});
    std::map<double, int64_t> changes;
    for (const profile::Buffer* part : parts) {
      const int64_t banks = ceil_div(part->range.size, profile.target().sram().bank_bytes());
      changes[part->start] += banks;
      changes[part->end] -= banks;
    }
    int64_t level = 0;
    for (const auto& [time, change] : changes)
      tenant.banks = std::max(tenant.banks, level += change);
    tenant.start = changes.begin()->first;
    tenant.end = changes.rbegin()->first;
  }
  std::ranges::stable_sort(tenants, {}, &Tenant::start);
  return tenants;
}

/// Pins that give each tensor whole banks for as long as it lives. One that finds none stays free.
std::vector<ContractRow> banks_apart(std::vector<Tenant> tenants, int64_t banks) {
  std::vector<double> free_from(banks, -1);
  std::vector<ContractRow> pins;
  for (Tenant& tenant : tenants) {
    // A tensor takes the banks that have been free the longest, so that a changed schedule still
    // fits.
    std::optional<int64_t> best;
    double earliest = tenant.start;
    for (int64_t first = 0; first + tenant.banks <= banks; ++first) {
      const double time = std::ranges::max(std::span(free_from).subspan(first, tenant.banks));
      if (time < earliest) earliest = time, best = first;
    }
    if (!best) continue;
    std::fill_n(free_from.begin() + *best, tenant.banks, tenant.end);
    tenant.row[kBankMemory] = "sram";
    tenant.row[kBank] = std::to_string(*best);
    tenant.row[kLastBank] = std::to_string(*best + tenant.banks - 1);
    pins.push_back(std::move(tenant.row));
  }
  return pins;
}

std::vector<std::string> departures(const Contract& saved, const Contract& build, int64_t used,
                                    std::optional<int64_t> sram_bytes) {
  std::vector<std::string> lines = differences(saved, build.tensors);
  if (const std::optional<int64_t> cap = saved.sram_cap(sram_bytes); saved.headroom && used > cap)
    lines.insert(lines.begin(), fmt::format("{} bytes of the headroom are taken", used - *cap));
  return lines;
}

}  // namespace

TensorVerdict check_tensors(const Profile& profile, const Sizes& sizes,
                            const std::optional<Contract>& saved, const Criteria& limits) {
  const std::vector<profile::Buffer> buffers = profile::find_tensors(profile);
  const Memory& sram = profile.target().sram();
  TensorVerdict result{
      {},
      {contract_rows(profile, buffers), headroom_of(sizes.sram_bytes, most_percent(sram, limits))}};
  const Contract& contract = result.contract;
  result.checks = {
      fullness(profile, contract.headroom, limits),
      sram.banks > 0 ? sram_conflicts(profile, buffers, limits) : local_conflicts(profile)};
  if (!result.passes()) result.remedy = {{}, contract.headroom};
  if (sram.banks > 1 && result.checks[1].status == Check::Status::Fail)
    result.remedy->tensors = banks_apart(tenants_of(profile, buffers, contract.tensors),
                                         contract.headroom.value().start / sram.bank_bytes());
  add_size_checks(profile, sizes, result.checks);
  if (saved) {
    const auto& changes = result.changes =
        departures(*saved, contract, profile.memory.sram, sizes.sram_bytes);
    result.checks.push_back(Check::of(
        "contract", changes.empty(),
        changes.empty()
            ? "the build is as the saved contract says"
            : fmt::format("{} from the saved contract, listed in tensors.csv. The first: {}",
                          count_text(std::ssize(changes), "difference"), changes[0]),
        "compile with --contract to keep its layouts, banks and headroom, or save the new "
        "tensors.csv as the contract"));
  }
  return result;
}

}  // namespace tg::qualify
