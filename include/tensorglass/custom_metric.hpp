#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace tensorglass {

/// Your own measure of a model. For each model that is judged, add() is called once for each
/// sample, from one thread at a time and in any order, and then finish(). Both may throw Error.
struct CustomMetric {
  struct Output {
    std::string name;
    std::vector<int64_t> shape;
    std::vector<float> values;  ///< The output's real values, in row-major order.
  };

  std::string name = "score";
  /// `sample` counts rows of the arrays, or images in the order of their names.
  std::function<void(int64_t sample, const std::vector<Output>& outputs)> add;
  /// The score in percentage points, where higher is better. The next add() starts another model.
  std::function<double()> finish;
};

}  // namespace tensorglass

#pragma GCC visibility pop
