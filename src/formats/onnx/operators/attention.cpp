// Attention, rotary embeddings and Einsum, as matrix products.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/softmax.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using enum Binary::Kind;
using enum Unary::Kind;

/// [batch, length, heads * size] as [batch, heads, length, size], unless it is that already.
ValueId by_head(Builder& builder, const Call& call, ValueId x, std::string_view attribute) {
  if (builder.rank(x) == 4) return x;
  expect_rank("input", builder.type(x), 3);
  const Shape shape = builder.shape(x);
  const int64_t heads = call.integer(attribute);
  expect_range(attribute, heads, 1, shape[2]);
  return builder.transpose(builder.reshape(x, {shape[0], shape[1], heads, shape[2] / heads}),
                           {0, 2, 1, 3});
}

ValueId with_heads_joined(Builder& builder, ValueId x) {
  const Shape shape = builder.shape(x);
  return builder.reshape(builder.transpose(x, {0, 2, 1, 3}),
                         {shape[0], shape[2], shape[1] * shape[3]});
}

/// Repeats each head of keys or values for the query heads that share it.
ValueId for_each_query_head(Builder& builder, ValueId x, int64_t heads) {
  const int64_t own = builder.shape(x)[1];
  if (own == heads) return x;
  if (own == 0 || heads % own != 0) bad_input("{} query heads cannot share {} others", heads, own);
  return builder.pick(x, 1, heads, [&](int64_t head) { return head / (heads / own); });
}

/// `scores` is [batch, heads, queries, keys], and the first `past` keys precede all queries.
ValueId with_masks(Builder& builder, const Call& call, ValueId scores, int64_t past) {
  const Shape shape = builder.shape(scores);
  const auto add_mask = [&](ValueId mask) {
    if (builder.dtype(mask) == DType::Bool) {
      const ValueId never = builder.scalar(-HUGE_VAL, scores);
      mask = builder.select(mask, builder.scalar(0, scores), never);
    }
    const int64_t last = normal_axis(-1, builder.rank(mask));
    mask = builder.pad(builder.cast(mask, builder.dtype(scores)), last, 0,
                       shape[3] - builder.shape(mask)[last], -HUGE_VAL);
    scores = builder.binary(Add, scores, mask);
  };
  if (call.has_input(3)) add_mask(call.input(3));
  if (call.flag("is_causal")) {
    add_mask(builder.table({DType::Bool, {shape[2], shape[3]}},
                           [&](int64_t i) { return i % shape[3] <= past + i / shape[3]; }));
  }
  if (call.has_input(6)) {
    const ValueId lengths = builder.reshape(call.input(6), {shape[0], 1, 1, 1});
    add_mask(builder.compare(Compare::Kind::Less, builder.iota(shape[3]), lengths));
  }
  if (builder.shape(scores) != shape)
    bad_input("its mask does not fit scores {}", list_text(shape));
  return scores;
}

Results attention(Builder& builder, const Call& call) {
  const ValueId queries = by_head(builder, call, call.input(0), "q_num_heads");
  ValueId keys = by_head(builder, call, call.input(1), "kv_num_heads");
  ValueId values = by_head(builder, call, call.input(2), "kv_num_heads");
  const int64_t new_keys = builder.shape(keys)[2];
  if (call.has_input(4)) keys = builder.concat({call.input(4), keys}, 2);
  if (call.has_input(5)) values = builder.concat({call.input(5), values}, 2);
  const Shape shape = builder.shape(queries);
  const float scale = call.real("scale", 1 / std::sqrt(static_cast<float>(shape[3])));
  const ValueId columns =
      builder.transpose(for_each_query_head(builder, keys, shape[1]), {0, 1, 3, 2});

  // The stages, by qk_matmul_output_mode.
  std::vector<ValueId> stages{builder.add(MatMul{}, {builder.times(queries, scale), columns})};
  stages.push_back(with_masks(builder, call, stages.back(), builder.shape(keys)[2] - new_keys));
  const double cap = call.real("softcap", 0);
  stages.push_back(
      cap > 0 ? builder.times(builder.unary(Tanh, builder.times(stages.back(), 1 / cap)), cap)
              : stages.back());
  stages.push_back(builder.add(Softmax{}, {stages.back()}));
  const int64_t shown = call.integer("qk_matmul_output_mode", 0);
  expect_range("qk_matmul_output_mode", shown, 0, 3);

  const ValueId y =
      builder.add(MatMul{}, {stages.back(), for_each_query_head(builder, values, shape[1])});
  return {builder.rank(call.input(0)) == 3 ? with_heads_joined(builder, y) : y, keys, values,
          stages[shown]};
}

Results rotary_embedding(Builder& builder, const Call& call) {
  const ValueId x = by_head(builder, call, call.input(0), "num_heads");
  const Shape shape = builder.shape(x);
  const int64_t stated = call.integer("rotary_embedding_dim", 0);
  expect_range("rotary_embedding_dim", stated, 0, shape[3]);
  const int64_t half = (stated == 0 ? shape[3] : stated) / 2;
  const auto angles = [&](size_t index) {
    ValueId cache = call.input(index);
    if (call.has_input(3)) cache = builder.gather(cache, 0, call.input(3));
    expect_rank("cache", builder.type(cache), 3);
    return builder.unsqueeze(builder.slice(cache, 2, 0, half), 1);
  };
  const ValueId cosines = angles(1);
  const ValueId sines = angles(2);
  const bool interleaved = call.flag("interleaved");
  const ValueId first = builder.slice(x, 3, 0, half, interleaved ? 2 : 1);
  const ValueId second = builder.slice(x, 3, interleaved ? 1 : half, half, interleaved ? 2 : 1);
  const auto mix = [&](Binary::Kind kind, ValueId a, ValueId b) {
    const ValueId left = builder.binary(Mul, first, a);
    return builder.unsqueeze(builder.binary(kind, left, builder.binary(Mul, second, b)),
                             interleaved ? 4 : 3);
  };
  ValueId y =
      builder.concat({mix(Sub, cosines, sines), mix(Add, sines, cosines)}, interleaved ? 4 : 3);
  y = builder.reshape(y, {shape[0], shape[1], shape[2], 2 * half});
  if (2 * half < shape[3])
    y = builder.concat({y, builder.slice(x, 3, 2 * half, shape[3] - 2 * half)}, 3);
  return {builder.rank(call.input(0)) == 3 ? with_heads_joined(builder, y) : y};
}

/// A tensor with a letter for each axis. Digits name the axes of an ellipsis, from its end.
struct Term {
  ValueId value;
  std::string axes;
};

bool has(std::string_view letters, char letter) {
  return letters.find(letter) != std::string_view::npos;
}

std::string expanded(std::string text, int64_t ellipsis_rank) {
  const size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::all_of(text.begin(), text.end(), is_letter) || ellipsis_rank < 0)
    bad_input("its equation does not fit its inputs");
  for (char i = 0; dots != std::string::npos && i < ellipsis_rank; ++i)
    text.insert(dots, 1, static_cast<char>('0' + i));
  return text;
}

ValueId arranged(Builder& builder, const Term& term, std::string_view axes) {
  Shape order;
  for (const char letter : axes) order.push_back(static_cast<int64_t>(term.axes.find(letter)));
  return builder.transpose(term.value, order);
}

/// Takes the diagonal of repeated letters, and sums over those that are not `needed`.
Term simplified(Builder& builder, Term term, std::string_view needed) {
  for (int64_t axis = std::ssize(term.axes) - 1; axis >= 0; --axis) {
    const auto first = static_cast<int64_t>(term.axes.find(term.axes[axis]));
    if (first == axis && has(needed, term.axes[axis])) continue;
    if (first == axis) {
      term.value = builder.reduce(Reduce::Kind::Sum, term.value, {axis}, /*keep_axes=*/false);
    } else {
      const ValueId beside = builder.move_axis(term.value, axis, first + 1);
      Shape shape = builder.shape(beside);
      const int64_t extent = shape[first];
      shape.erase(shape.begin() + first);
      shape[first] = extent * extent;
      term.value = builder.slice(builder.reshape(beside, shape), first, 0, extent, extent + 1);
    }
    term.axes.erase(axis, 1);
  }
  return term;
}

Term contracted(Builder& builder, Term a, Term b, const std::string& needed) {
  a = simplified(builder, a, needed + b.axes);
  b = simplified(builder, b, needed + a.axes);
  std::string batch, rows, inner, columns;
  for (const char letter : a.axes)
    (!has(b.axes, letter) ? rows : has(needed, letter) ? batch : inner) += letter;
  for (const char letter : b.axes) {
    if (!has(a.axes, letter)) columns += letter;
  }
  const auto extents = [&](const Term& term, std::string_view letters) {
    Shape shape;
    for (const char letter : letters)
      shape.push_back(builder.shape(term.value)[term.axes.find(letter)]);
    return shape;
  };
  const auto as_matrices = [&](const Term& term, const std::string& down,
                               const std::string& across) {
    Shape shape = extents(term, batch);
    shape.insert(shape.end(),
                 {element_count(extents(term, down)), element_count(extents(term, across))});
    return builder.reshape(arranged(builder, term, batch + down + across), shape);
  };
  const ValueId left = as_matrices(a, rows, inner);
  const ValueId result = product(builder, left, as_matrices(b, inner, columns));
  Shape shape = builder.shape(result);
  shape.resize(batch.size());
  for (const Shape& part : {extents(a, rows), extents(b, columns)})
    shape.insert(shape.end(), part.begin(), part.end());
  return {builder.reshape(result, shape), batch + rows + columns};
}

Results einsum(Builder& builder, const Call& call) {
  std::string equation(call.text("equation"));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ",";
  std::vector<Term> terms;
  std::string later;
  int64_t ellipsis_rank = 0;
  for (const ValueId input : call.inputs()) {
    const size_t comma = rest.find(',');
    if (comma == std::string::npos) bad_input("its equation has too few terms");
    const std::string text = rest.substr(0, comma);
    const int64_t unnamed = builder.rank(input) - std::ssize(expanded(text, 0));
    terms.push_back({input, expanded(text, unnamed)});
    if (std::ssize(terms.back().axes) != builder.rank(input))
      bad_input("its equation does not fit its inputs");
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    later += terms.back().axes;
    rest.erase(0, comma + 1);
  }
  if (!rest.empty()) bad_input("its equation has too many terms");
  std::string output =
      expanded(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), ellipsis_rank);
  for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
    if (std::count(later.begin(), later.end(), letter) == 1) output += letter;
  }
  Term result = terms[0];
  later.erase(0, result.axes.size());
  for (const Term& term : std::span(terms).subspan(1)) {
    later.erase(0, term.axes.size());
    result = contracted(builder, result, term, output + later);
  }
  return {arranged(builder, simplified(builder, result, output), output)};
}

constexpr Operator kAttentionOperators[] = {
    // Softmax computes in at least single precision, whatever softmax_precision says.
    {"Attention", attention, 7,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"},
    {"RotaryEmbedding", rotary_embedding, 4, "interleaved num_heads rotary_embedding_dim"},
    {"Einsum", einsum, 64, "equation"},
};

}  // namespace

std::span<const Operator> attention_operators() { return kAttentionOperators; }

}  // namespace tg::onnx
