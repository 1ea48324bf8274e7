#include "api/commands/expect.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "quant/diagnose/difference.hpp"

namespace tg::api {
namespace {

constexpr double kFloatFloorDb = 60;

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

const ArrayView& expected_for(const std::vector<NamedArray>& saved, const NamedArray& result,
                              size_t outputs) {
  const ArrayView* found = find_array(saved, result.name, outputs);
  if (!found) {
    std::vector<std::string> names;
    for (const NamedArray& array : saved) names.push_back(quote(array.name));
    bad_input("it has no array for output {}, only {}", quote(result.name), join(names, ", "));
  }
  if (result.array.type.quant && is_float(found->type.dtype)) {
    bad_input("output {} is {}, but the array holds floats; save the stored integers",
              quote(result.name), describe(result.array.type));
  }
  return *found;
}

}  // namespace

std::vector<tensorglass::OutputDifference> expect(const std::vector<NamedArray>& results,
                                                  const tensorglass::Options& options) {
  const std::string& path = options.expected_path;
  const std::optional<double> min_sqnr_db = options.min_sqnr_db;
  const std::vector<NamedArray> saved = read_arrays(path, options.arrays);
  std::vector<tensorglass::OutputDifference> comparisons;
  std::string lines;
  bool all_hold = true;
  for (const NamedArray& result : results) {
    const ArrayView wanted =
        in_context([&] { return printable(path); },
                   [&] { return expected_for(saved, result, results.size()); });
    const TensorType& type = result.array.type;
    lines += fmt::format("\n  - {}: ", quote(result.name));
    if (without_ones(wanted.type.shape) != without_ones(type.shape)) {
      lines += fmt::format("has the shape {}, expected {}", list_text(type.shape),
                           list_text(wanted.type.shape));
      all_hold = false;
      continue;
    }
    const quant::Difference difference = quant::difference(wanted.copy(), result.array.copy());
    const std::optional<double> floor = min_sqnr_db            ? min_sqnr_db
                                        : is_float(type.dtype) ? std::optional(kFloatFloorDb)
                                                               : std::nullopt;
    const bool holds = difference.elements == 0 || (floor && difference.sqnr_db >= *floor);
    lines += describe(difference) + (holds   ? ""
                                     : floor ? fmt::format("; wanted {} dB", *floor)
                                             : "; wanted none");
    all_hold &= holds;
    comparisons.push_back(
        {result.name, difference.elements, difference.largest, difference.sqnr_db});
  }
  if (!all_hold)
    fault("the results are not those in {} (--min-sqnr sets how close they must be):{}",
          printable(path), lines);
  return comparisons;
}

}  // namespace tg::api
