#pragma once

#include "compiler/nesting.hpp"

namespace tg::compiler {

/// As build(). Where one cap is too small, the fault names the least value of it that works.
Built build_or_name_least_cap(const Graph& board, const Target& target, const Options& options,
                              ConstantPool& constants);

}  // namespace tg::compiler
