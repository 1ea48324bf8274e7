#include "qualify/contract.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/labels/table.hpp"

namespace tg::qualify {
namespace {

using enum ContractRow::Column;
using Column = ContractRow::Column;

constexpr Column kNumbers[] = {kPart, kAlignment, kAddress,          kBytes,
                               kBank, kLastBank,  kFirstInstruction, kLastInstruction};
/// Times are left out, since they change with the target's rates alone.
constexpr Column kCompared[] = {kShape,   kType,  kLayout,           kAlignment,      kMemory,
                                kAddress, kBytes, kFirstInstruction, kLastInstruction};

/// The name and the kind that some tensors share.
using Group = std::pair<std::string, std::string>;

Group group_of(const ContractRow& row) { return {row[kName], row[kKind]}; }

std::multimap<Group, const ContractRow*> by_group(const std::vector<ContractRow>& rows) {
  std::multimap<Group, const ContractRow*> groups;
  for (const ContractRow& row : rows) groups.emplace(group_of(row), &row);
  return groups;
}

std::string label(const ContractRow& row) {
  return fmt::format("{} {}{}", row[kKind], quote(row[kName]),
                     row.number(kPart).value_or(1) == 1 ? "" : " part " + row[kPart]);
}

using Banks = std::pair<int64_t, int64_t>;

std::optional<Banks> banks_of(const ContractRow& row) {
  if (!row.number(kBank)) return std::nullopt;
  return Banks(*row.number(kBank), row.number(kLastBank).value_or(*row.number(kBank)));
}

std::string banks_text(const std::optional<Banks>& banks) {
  if (!banks) return "no bank";
  if (banks->first == banks->second) return fmt::format("bank {}", banks->first);
  return fmt::format("banks {} to {}", banks->first, banks->second);
}

bool lies_within(const std::optional<Banks>& found, const Banks& allowed) {
  return found && found->first >= allowed.first && found->second <= allowed.second;
}

/// The banks of local memory follow from the kernels' blocks, so they are recorded and never
/// pinned.
std::optional<Banks> sram_banks_of(const ContractRow& row) {
  return row[kBankMemory] == "local" ? std::nullopt : banks_of(row);
}

/// What all rows of a group ask for.
struct Demand {
  std::string layout;
  std::optional<Banks> banks;
};

std::map<Group, Demand> demands_of(const Contract& contract) {
  std::map<Group, Demand> demands;
  std::set<Group> mixed;
  for (const ContractRow& row : contract.tensors) {
    Demand& demand = demands[group_of(row)];
    if (!row[kLayout].empty() && !demand.layout.empty() && demand.layout != row[kLayout])
      mixed.insert(group_of(row));
    if (!row[kLayout].empty()) demand.layout = row[kLayout];
    if (const std::optional<Banks> banks = sram_banks_of(row)) {
      const Banks known = demand.banks.value_or(*banks);
      demand.banks = {std::min(known.first, banks->first), std::max(known.second, banks->second)};
    }
  }
  for (auto& [group, demand] : demands) {
    if (mixed.contains(group) || demand.layout == "bytes") demand.layout.clear();
  }
  std::erase_if(demands,
                [](const auto& one) { return one.second.layout.empty() && !one.second.banks; });
  return demands;
}

std::string as_one_of(const std::string& cell, const std::vector<std::string>& words,
                      const char* what) {
  const auto found = std::ranges::find(words, lower_case(cell), lower_case);
  if (found == words.end())
    bad_input("{} is no {}; write {}", quote(cell), what, join(words, ", "));
  return *found;
}

/// Brings a row into the form in which we write it.
void settle(ContractRow& row) {
  row[kKind] = as_one_of(
      row[kKind], {"input", "output", "shared", "feature_map", "staged", "constant", "headroom"},
      "kind");
  if (!row[kLayout].empty())
    row[kLayout] = as_one_of(row[kLayout], {"NHWC", "NHCWB16", "bytes"}, "layout");
  for (const Column column : {kShape, kType, kBankMemory}) row[column] = lower_case(row[column]);
  for (const Column column : kNumbers) {
    if (row[column].empty()) continue;
    // "1,024" would pass for a decimal comma.
    const size_t mark = row[column].find_first_of(",.");
    const bool may_be_grouped = mark != std::string::npos && row[column].size() == mark + 4;
    const std::optional<int64_t> number = labels::parse_whole(row[column]);
    if (!number || *number < 0 || *number > int64_t{1} << 40 || may_be_grouped)
      bad_input("its {} is {}; write a whole number in plain digits", kHeadings[column],
                quote(row[column]));
    row[column] = std::to_string(*number);
  }
  if (const auto banks = banks_of(row);
      banks && (banks->first > banks->second || banks->second > 1 << 16))
    bad_input("{} to {} is no range of banks", banks->first, banks->second);
  if (row[kKind] == "headroom" && !row.number(kBytes)) bad_input("the headroom needs its bytes");
}

class Reader {
 public:
  explicit Reader(const labels::Row& head) {
    std::vector<std::string> found;
    for (const std::string& cell : head.cells) {
      std::string& heading = found.emplace_back(lower_case(cell));
      std::ranges::replace_if(heading, [](char c) { return c == ' ' || c == '-'; }, '_');
    }
    const auto place_of = [&](const char* heading) {
      const auto one = std::ranges::find(found, heading);
      return one == found.end() ? SIZE_MAX : static_cast<size_t>(one - found.begin());
    };
    for (const char* needed : {"format", "kind", "name"}) {
      if (place_of(needed) == SIZE_MAX)
        bad_input("its first row has no column {}; give a tensors.csv that `qualify` wrote",
                  quote(needed));
    }
    format_place_ = place_of("format");
    std::ranges::transform(kHeadings, places_.begin(), place_of);
  }

  void add(const labels::Row& line, Contract& contract) const {
    const std::optional<int64_t> format = labels::parse_whole(line.cell(format_place_));
    if (format > kFormat) bad_input("its format, {}, is newer than this release reads", *format);
    if (format != kFormat) bad_input("its format must be {}", kFormat);
    ContractRow row;
    for (size_t i = 0; i < kColumns; ++i) {
      // An apostrophe in front keeps a spreadsheet from taking a name for a formula.
      const std::string_view cell = line.cell(places_[i]);
      row.cells[i] = cell.substr(cell.starts_with('\'') ? 1 : 0);
    }
    if (lower_case(row[kKind]) == "check" || lower_case(row[kKind]) == "note") return;
    settle(row);
    if (row[kKind] != "headroom") return contract.tensors.push_back(std::move(row));
    if (contract.headroom) bad_input("there is a second headroom");
    contract.headroom = {row.number(kAddress).value_or(INT64_MAX), row.number(kBytes).value()};
  }

 private:
  size_t format_place_;
  std::array<size_t, kColumns> places_{};
};

Contract parse_contract(ByteSpan file) {
  const std::vector<labels::Row> lines = labels::parse_table(decode_text(file));
  if (lines.size() < 2) bad_input("it has no rows; give a tensors.csv that `qualify` wrote");
  const Reader reader(lines[0]);
  Contract contract;
  for (const labels::Row& line : std::span(lines).subspan(1))
    in_context([&] { return fmt::format("line {}", line.line); },
               [&] { reader.add(line, contract); });
  return contract;
}

void add_differences(const ContractRow& wanted, const ContractRow& found,
                     std::vector<std::string>& lines) {
  std::vector<std::string> changes;
  for (const Column column : kCompared) {
    if (!wanted[column].empty() && wanted[column] != found[column])
      changes.push_back(
          fmt::format("{} {} in place of {}", kHeadings[column], found[column], wanted[column]));
  }
  if (banks_of(wanted) && !lies_within(banks_of(found), *banks_of(wanted)))
    changes.push_back(fmt::format("{} in place of {}", banks_text(banks_of(found)),
                                  banks_text(banks_of(wanted))));
  if (!changes.empty())
    lines.push_back(fmt::format("{} has {}", label(found), join(changes, ", ")));
}

}  // namespace

std::optional<int64_t> ContractRow::number(Column column) const {
  return labels::parse_whole(cells[column]);
}

std::optional<int64_t> Contract::sram_cap(std::optional<int64_t> size) const {
  if (!headroom) return size;
  if (!size && headroom->start == INT64_MAX)
    bad_input("its headroom has no address, and the target's SRAM no size; give --sram");
  return std::clamp<int64_t>(size ? *size - headroom->bytes : INT64_MAX, 0, headroom->start);
}

std::vector<compiler::TensorPin> Contract::pins() const {
  using enum compiler::TensorPin::Kind;
  std::vector<compiler::TensorPin> all;
  for (const auto& [group, demand] : demands_of(*this)) {
    const auto& [name, kind] = group;
    if (kind != "feature_map" && kind != "staged") continue;
    all.push_back({name, kind == "staged" ? Staged : Written, {}, demand.banks});
    if (!demand.layout.empty())
      all.back().layout = demand.layout == "NHWC" ? Layout::Linear : Layout::Nhcwb16;
  }
  return all;
}

std::vector<ContractRow> contract_rows(const profile::Profile& profile,
                                       const std::vector<profile::Buffer>& tensors) {
  const auto microseconds = [&](double cycles) {
    return fmt::format("{:.3f}", profile.milliseconds(cycles) * 1e3);
  };
  std::vector<ContractRow> rows;
  std::map<Group, int64_t> parts;
  for (const profile::Buffer& tensor : tensors) {
    ContractRow& row = rows.emplace_back();
    row[kKind] = tensor.kind;
    row[kName] = trimmed(printable(tensor.name));
    row[kPart] = std::to_string(++parts[group_of(row)]);
    for (const int64_t extent : tensor.shape)
      row[kShape] += fmt::format("{}{}", row[kShape].empty() ? "" : "x", extent);
    row[kType] = tensor.map ? dtype_name(tensor.map->type) : "uint8";
    row[kLayout] = tensor.layout();
    row[kAlignment] = std::to_string(tensor.alignment(profile.model->npu().rates.max_burst_bytes));
    row[kMemory] = trimmed(printable(profile::memory_name(profile, tensor.range.region)));
    row[kAddress] = std::to_string(tensor.range.offset);
    row[kBytes] = std::to_string(tensor.range.size);
    if (tensor.banks.size > 0) {
      const auto [first, last] = profile::bank_span(profile, tensor.banks);
      row[kBankMemory] = tensor.banks.region == region::kLocal ? "local" : "sram";
      row[kBank] = std::to_string(first);
      row[kLastBank] = std::to_string(last);
    }
    row[kFirstInstruction] = std::to_string(tensor.first);
    row[kLastInstruction] = std::to_string(tensor.last);
    row[kStart] = microseconds(tensor.start);
    row[kEnd] = microseconds(tensor.end);
  }
  return rows;
}

Contract read_contract(const std::string& path) {
  const Bytes file = read_file(path);
  return in_context([&] { return printable(path); }, [&] { return parse_contract(file); });
}

std::vector<std::string> differences(const Contract& saved, const std::vector<ContractRow>& build) {
  std::map<std::pair<Group, std::string>, const ContractRow*> unmatched;
  for (const ContractRow& row : build) unmatched[{group_of(row), row[kPart]}] = &row;
  const auto parts = unmatched;
  const auto groups = by_group(build);
  std::vector<std::string> lines;
  std::set<Group> seen_whole;
  for (const ContractRow& wanted : saved.tensors) {
    std::vector<const ContractRow*> found;
    if (const auto one = parts.find({group_of(wanted), wanted[kPart]}); one != parts.end()) {
      found = {one->second};
    } else if (wanted[kPart].empty()) {
      if (!seen_whole.insert(group_of(wanted)).second) continue;
      for (auto [each, end] = groups.equal_range(group_of(wanted)); each != end; ++each)
        found.push_back(each->second);
    }
    if (found.empty()) lines.push_back(label(wanted) + " is gone");
    for (const ContractRow* row : found) {
      add_differences(wanted, *row, lines);
      unmatched.erase({group_of(*row), (*row)[kPart]});
    }
  }
  // A contract without addresses only pins some tensors, and says nothing of the others.
  const auto has_address = [](const ContractRow& row) { return !row[kAddress].empty(); };
  if (std::ranges::any_of(saved.tensors, has_address)) {
    for (const auto& [key, row] : unmatched) lines.push_back(label(*row) + " is new");
  }
  return lines;
}

std::vector<std::string> broken_pins(const Contract& saved, const std::vector<ContractRow>& build) {
  const std::map<Group, Demand> demands = demands_of(saved);
  std::vector<std::string> lines;
  for (const ContractRow& row : build) {
    const auto found = demands.find(group_of(row));
    if (found == demands.end()) continue;
    const auto& [layout, banks] = found->second;
    if (!layout.empty() && layout != row[kLayout] && row[kLayout] != "bytes")
      lines.push_back(fmt::format("{} cannot be {}", label(row), layout));
    if (banks && sram_banks_of(row) && !lies_within(banks_of(row), *banks))
      lines.push_back(fmt::format("{} ({} bytes) has no room in {}", label(row), row[kBytes],
                                  banks_text(banks)));
  }
  return lines;
}

std::vector<std::string> idle_pins(const Contract& saved, const std::vector<ContractRow>& build) {
  const auto groups = by_group(build);
  std::vector<std::string> names;
  for (const auto& [group, demand] : demands_of(saved)) {
    if (!groups.contains(group)) names.push_back(group.first);
  }
  return names;
}

}  // namespace tg::qualify
