#pragma once

#include <string>
#include <vector>

namespace tg::executorch {

/// A .pte file gives arguments by position, and the importers of formats/torch take them by name.
struct Signature {
  std::string type;  ///< The operator as those importers know it, such as "aten.add".
  std::vector<std::string> arguments;  ///< All but those that receive results.
};

/// For a kernel such as "aten::add" with the overload "out". Null if we do not read it.
const Signature* find_signature(std::string_view name, std::string_view overload);

}  // namespace tg::executorch
