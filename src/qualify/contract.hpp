#pragma once

#include "profile/tensors.hpp"

// The tensor contract: the rows of tensors.csv, which docs/guides/qualify.md describes.
namespace tg::qualify {

struct ContractRow {
  enum Column : uint8_t {
    kKind,
    kName,
    kPart,
    kShape,
    kType,
    kLayout,
    kAlignment,
    kMemory,
    kAddress,
    kBytes,
    kBankMemory,
    kBank,
    kLastBank,
    kFirstInstruction,
    kLastInstruction,
    kStart,
    kEnd,
    kVerdict,
    kNote,
    kColumns,
  };

  /// An empty cell leaves that property free. Numbers are in their plainest form.
  std::array<std::string, kColumns> cells;

  std::string& operator[](Column column) { return cells[column]; }
  const std::string& operator[](Column column) const { return cells[column]; }
  std::optional<int64_t> number(Column column) const;
};

inline constexpr int64_t kFormat = 1;
inline constexpr std::array<const char*, ContractRow::kColumns> kHeadings = {"kind",
                                                                             "name",
                                                                             "part",
                                                                             "shape",
                                                                             "type",
                                                                             "layout",
                                                                             "alignment",
                                                                             "memory",
                                                                             "address",
                                                                             "bytes",
                                                                             "bank_memory",
                                                                             "bank",
                                                                             "last_bank",
                                                                             "first_instruction",
                                                                             "last_instruction",
                                                                             "simulated_start_us",
                                                                             "simulated_end_us",
                                                                             "verdict",
                                                                             "note"};

/// SRAM that must stay free, at its top.
struct Headroom {
  int64_t start = 0;
  int64_t bytes = 0;
};

struct Contract {
  std::vector<ContractRow> tensors;
  std::optional<Headroom> headroom;

  /// The most SRAM that a build may take, of `size` if that is known.
  std::optional<int64_t> sram_cap(std::optional<int64_t> size) const;
  /// The layouts, and the banks of a banked SRAM, that the compiler can be held to.
  std::vector<compiler::TensorPin> pins() const;
};

/// A row for each of `tensors`, which are the profile's.
std::vector<ContractRow> contract_rows(const profile::Profile& profile,
                                       const std::vector<profile::Buffer>& tensors);

/// Reads a contract. Errors name the file and the line.
Contract read_contract(const std::string& path);

/// A sentence for each way in which `build` is not as `saved` says.
std::vector<std::string> differences(const Contract& saved, const std::vector<ContractRow>& build);

/// A sentence for each pinned layout or bank that `build` does not keep.
std::vector<std::string> broken_pins(const Contract& saved, const std::vector<ContractRow>& build);

/// The names of pinned tensors that `build` does not have.
std::vector<std::string> idle_pins(const Contract& saved, const std::vector<ContractRow>& build);

}  // namespace tg::qualify
