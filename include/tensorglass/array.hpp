#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace tensorglass {

/// Dense elements in row-major order, at any alignment. Copies of it share them.
struct Array {
  std::string name;     ///< The array's name, as in an .npz file.
  std::string element;  ///< NumPy's name, such as "float32".
  std::vector<int64_t> shape;
  const void* data = nullptr;
  /// The owner keeps `data` alive. Without one, `data` must outlive the command. A session copies
  /// the data.
  std::shared_ptr<const void> owner;
};

}  // namespace tensorglass

#pragma GCC visibility pop
