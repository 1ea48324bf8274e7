// TFLite compares quantised numbers after it has rounded them to 1/256. That keeps their order, so
// each number of one operand is a threshold on the stored numbers of the other.

#include <algorithm>

#include "formats/tflite/builtins.hpp"
#include "formats/tflite/import/importer.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/rules.hpp"

namespace tg::tflite {
namespace {

using Relation = ops::Compare::Kind;

constexpr int64_t kByteValues = 256;

/// A comparison of plain integers.
struct StoredComparison {
  Relation relation;
  ValueId left;
  ValueId right;
};

/// The relation that holds with the operands swapped.
Relation mirrored(Relation relation) {
  using enum Relation;
  switch (relation) {
    case Less:
      return Greater;
    case LessEqual:
      return GreaterEqual;
    case Greater:
      return Less;
    case GreaterEqual:
      return LessEqual;
    default:
      return relation;
  }
}

/// What TFLite compares for each stored number, from the lowest.
std::vector<int64_t> comparison_keys(const TensorType& type) {
  if (type.dtype == DType::I16 || type.quant->scale() >= 1)
    unsupported("it compares int16, or numbers whose scale is 1 or more");
  const Scale scale = to_scale(type.quant->scale());
  std::vector<int64_t> keys = ops::progression<std::vector<int64_t>>(
      kByteValues, lowest(type.dtype) - type.quant->zero_point(), 1);
  for (int64_t& key : keys) key = rescale(key * 256, scale, Rounding::Double);
  return keys;
}

/// For each stored number of y, the least of x whose key is larger or, with `or_equal`, no smaller.
/// Only the numbers that y can hold are listed: those of a constant, or else all from the lowest.
std::vector<int64_t> least_above(const Importer& in, ValueId x, ValueId y, bool or_equal) {
  const std::vector<int64_t> own = comparison_keys(in.type(x));
  const std::vector<int64_t> other = comparison_keys(in.type(y));
  const Value& value = in.graph().values[y];
  const int64_t least = lowest(value.type.dtype);
  std::vector<int64_t> numbers =
      value.is_constant() ? value.constant().ints()
                          : ops::progression<std::vector<int64_t>>(kByteValues, least, 1);
  for (int64_t& number : numbers) {
    const int64_t key = other[number - least] + (or_equal ? 0 : 1);
    number = least + (std::ranges::lower_bound(own, key) - own.begin());
  }
  return numbers;
}

ValueId without_scale(Importer& in, ValueId x) {
  return in.add(ops::Cast{}, {x}, {in.type(x).dtype});
}

/// y with other stored numbers, which are listed as by least_above().
ValueId renumbered(Importer& in, ValueId y, std::vector<int64_t> numbers) {
  const TensorType type = in.type(y);
  if (in.graph().values[y].is_constant()) {
    in.reserve(type);
    return in.constant(Tensor::from_ints({type.dtype, type.shape}, numbers));
  }
  const int64_t least = lowest(type.dtype);
  if (numbers == ops::progression<std::vector<int64_t>>(kByteValues, least, 1))
    return without_scale(in, y);
  // Negative indices count from the end.
  std::ranges::rotate(numbers, numbers.begin() - least);
  return in.add(
      ops::Gather{},
      {in.constant(Tensor::from_ints({type.dtype, {kByteValues}}, numbers)), without_scale(in, y)});
}

std::vector<int64_t> each_less_one(std::vector<int64_t> numbers) {
  for (int64_t& number : numbers) --number;
  return numbers;
}

/// Takes any relation but the two of equality. Thresholds fit x's type unless y has numbers on both
/// sides of x's range, and then x serves as the threshold on y.
StoredComparison by_thresholds(Importer& in, Relation relation, ValueId x, ValueId y) {
  using enum Relation;
  const bool rises = relation == Greater || relation == GreaterEqual;
  const std::vector<int64_t> first =
      least_above(in, x, y, relation == GreaterEqual || relation == Less);
  const DType type = in.type(x).dtype;
  const auto compare = [&](Relation stored, std::vector<int64_t> thresholds) {
    return StoredComparison{stored, without_scale(in, x), renumbered(in, y, std::move(thresholds))};
  };
  const bool fits = std::ranges::count(first, highest(type) + 1) == 0;
  const bool fits_less_one = std::ranges::count(first, lowest(type)) == 0;
  if (fits_less_one) return compare(rises ? Greater : LessEqual, each_less_one(first));
  if (fits) return compare(rises ? GreaterEqual : Less, first);
  return by_thresholds(in, mirrored(relation), y, x);
}

/// For each stored number of two types, a code that is equal where the keys are. Each key that they
/// share takes a code, and each type one for its other keys. It gives nothing if codes run out.
std::optional<std::array<std::vector<int64_t>, 2>> equality_codes(const TensorType& left,
                                                                  const TensorType& right) {
  std::array codes{comparison_keys(left), comparison_keys(right)};
  std::vector<int64_t> shared;
  std::ranges::set_intersection(codes[0], codes[1], std::back_inserter(shared));
  shared.erase(std::unique(shared.begin(), shared.end()), shared.end());
  if (std::ssize(shared) + 2 > kByteValues) return std::nullopt;
  for (const int side : {0, 1}) {
    for (int64_t& key : codes[side]) {
      const auto found = std::ranges::find(shared, key);
      key = lowest(left.dtype) + (found - shared.begin()) + (found == shared.end() ? side : 0);
    }
  }
  return codes;
}

void finish_quantised_comparison(Importer& in, Relation relation, ValueId x, ValueId y) {
  using enum Relation;
  if (relation != Equal && relation != NotEqual) {
    const StoredComparison stored = by_thresholds(in, relation, x, y);
    return in.finish(of_kind<ops::Compare>(stored.relation), {stored.left, stored.right});
  }
  const std::vector<int64_t> first = least_above(in, x, y, true);
  if (first == each_less_one(least_above(in, x, y, false)))  // Each equals exactly one.
    return in.finish(of_kind<ops::Compare>(relation),
                     {without_scale(in, x), renumbered(in, y, first)});
  const bool are_variables =
      !in.graph().values[x].is_constant() && !in.graph().values[y].is_constant();
  if (const auto codes = are_variables ? equality_codes(in.type(x), in.type(y)) : std::nullopt)
    return in.finish(of_kind<ops::Compare>(relation),
                     {renumbered(in, x, (*codes)[0]), renumbered(in, y, (*codes)[1])});
  const auto add = [&](Relation part) {
    const StoredComparison stored = by_thresholds(in, part, x, y);
    return in.add(of_kind<ops::Compare>(stored.relation), {stored.left, stored.right});
  };
  const bool is_equal = relation == Equal;
  in.finish(of_kind<ops::Binary>(is_equal ? ops::Binary::Kind::And : ops::Binary::Kind::Or),
            {add(is_equal ? GreaterEqual : Greater), add(is_equal ? LessEqual : Less)});
}

}  // namespace

bool import_comparison(Importer& in) {
  const std::optional<Relation> relation = kind_of(kCompareCodes, in.code());
  if (!relation) return false;
  const ValueId x = in.input(0);
  const ValueId y = in.input(1);
  if (!ops::is_quantised(in.type(x)) && !ops::is_quantised(in.type(y))) {
    in.finish(of_kind<ops::Compare>(*relation), {x, y});
  } else if (!ops::is_quantised(in.type(x)) || !ops::is_quantised(in.type(y)) ||
             in.type(x).dtype != in.type(y).dtype) {
    unsupported("it compares numbers of different types");
  } else if (in.graph().values[x].is_constant()) {
    finish_quantised_comparison(in, mirrored(*relation), y, x);
  } else {
    finish_quantised_comparison(in, *relation, x, y);
  }
  return true;
}

}  // namespace tg::tflite
