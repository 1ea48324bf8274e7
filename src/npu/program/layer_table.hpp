#pragma once

#include "npu/program/program.hpp"

namespace tg {

/// No stream has room for layer names, so they travel beside it, as text: a version line, then for
/// each run of instructions its length and its layer's name, or the number of an earlier name.
class LayerTable {
 public:
  /// Empty text, as from another compiler, names nothing.
  explicit LayerTable(std::string_view text = {});
  static std::string write(const Program& program);

  const std::vector<std::string>& names() const { return names_; }
  /// An index into names(), or Instruction::kNoLayer.
  int layer_of(size_t instruction) const;

 private:
  std::vector<std::string> names_;
  std::vector<int64_t> run_ends_;
  std::vector<int> run_layers_;
};

}  // namespace tg
