// Attention, rotary embeddings and Einsum, as matrix products.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/cached_attention.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/scratch.hpp"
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

/// Turns the pairs of x [batch, heads, length, size] by angles that broadcast to as many of them as
/// their last axis is long.
ValueId rotated(Builder& builder, ValueId x, ValueId cosines, ValueId sines, bool interleaved) {
  const Shape shape = builder.shape(x);
  const int64_t half = builder.shape(cosines).back();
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
  return y;
}

Results rotary_embedding(Builder& builder, const Call& call) {
  const ValueId x = by_head(builder, call, call.input(0), "num_heads");
  const int64_t size = builder.shape(x)[3];
  const int64_t stated = call.integer("rotary_embedding_dim", 0);
  expect_range("rotary_embedding_dim", stated, 0, size);
  const auto angles = [&](size_t index) {
    ValueId cache = call.input(index);
    if (call.has_input(3)) cache = builder.gather(cache, 0, call.input(3));
    expect_rank("cache", builder.type(cache), 3);
    return builder.unsqueeze(builder.slice(cache, 2, 0, (stated == 0 ? size : stated) / 2), 1);
  };
  const ValueId cosines = angles(1);
  const ValueId y = rotated(builder, x, cosines, angles(2), call.flag("interleaved"));
  return {builder.rank(call.input(0)) == 3 ? with_heads_joined(builder, y) : y};
}

/// ONNX Runtime's GroupQueryAttention, which is causal and has a key-value cache.
class GroupedAttention {
 public:
  GroupedAttention(Builder& builder, const Call& call) : builder_(builder), call_(call) {
    if (call.integer("local_window_size", -1) > 0 || call.real("softcap", 0) != 0)
      unsupported("it has a sliding window or caps its scores");
    for (size_t index = kSines + 1; index < call.input_count(); ++index) {
      if (call.has_input(index)) unsupported("its input {} is not supported", index + 1);
    }
    expect_rank("input", builder.type(call.input(0)), 3);
    const Shape shape = builder.shape(call.input(0));
    batch_ = shape[0], tokens_ = shape[1];
    expect_range("batch", batch_, 1, kMaxAttribute);
    heads_ = call.integer("num_heads"), kv_heads_ = call.integer("kv_num_heads");
    expect_range("num_heads", heads_, 1, shape[2]);
    expect_range("kv_num_heads", kv_heads_, 1, heads_);
    const bool is_packed = !call.has_input(1);
    size_ = shape[2] / (heads_ + (is_packed ? 2 * kv_heads_ : 0));
    for (int64_t i = 0, first = 0; i < 3; ++i) {
      const int64_t width = (i == 0 ? heads_ : kv_heads_) * size_;
      parts_.push_back(is_packed ? builder.slice(call.input(0), 2, first, width) : call.input(i));
      first += width;
    }
    scale_ = call.real("scale", 0);
    if (scale_ == 0) scale_ = 1 / std::sqrt(static_cast<float>(size_));
    // The input gives each sequence's last position. A padded first prompt also starts at 0.
    const ValueId last =
        builder.cast(builder.reshape(call.input(kLastPositions), {batch_, 1}), DType::I32);
    first_ = builder.binary(Max, builder.plus(last, static_cast<double>(1 - tokens_)),
                            builder.scalar(0, last));
    positions_ = builder.binary(Add, first_, builder.cast(builder.iota(tokens_), DType::I32));
  }

  Results with_state(int64_t room) {
    if (batch_ != 1) unsupported("it has more than one sequence");
    Scratch state;
    state.is_state = true;
    std::vector<ValueId> operands = parts_;
    operands.push_back(builder_.reshape(first_, {1}));
    operands.push_back(builder_.add_node(
        state, {},
        std::vector{CachedAttention::cache_type(DType::F16, 1, kv_heads_, room, size_)})[0]);
    // Executors share state by its name.
    builder_.graph().values[operands.back()].name = builder_.layer() + "/cache";
    for (size_t index = kCosines; call_.flag("do_rotary") && index <= kSines; ++index)
      operands.push_back(
          builder_.gather(call_.input(index), 0, builder_.reshape(positions_, {tokens_})));
    CachedAttention op;
    op.heads = heads_;
    op.scale = scale_;
    op.has_interleaved_pairs = call_.flag("rotary_interleaved");
    return builder_.add_node(op, operands);
  }

  Results with_past() {
    const ValueId queries = turned(by_head(builder_, call_, parts_[0], "num_heads"));
    const ValueId keys =
        present(turned(by_head(builder_, call_, parts_[1], "kv_num_heads")), kPastKeys);
    const ValueId values =
        present(by_head(builder_, call_, parts_[2], "kv_num_heads"), kPastKeys + 1);
    const int64_t length = builder_.shape(keys)[2];
    const int64_t group = heads_ / kv_heads_;
    // The queries of a group are rows of one product, so the keys are not repeated.
    const ValueId rows = builder_.reshape(queries, {batch_, kv_heads_, group * tokens_, size_});
    const ValueId own =
        builder_.pick(positions_, 1, group * tokens_, [&](int64_t i) { return i % tokens_; });
    const ValueId is_later = builder_.compare(
        Compare::Kind::Less, builder_.reshape(own, {batch_, 1, group * tokens_, 1}),
        builder_.cast(builder_.iota(length), DType::I32));
    const ValueId mask =
        builder_.select(is_later, builder_.scalar(-HUGE_VAL, rows), builder_.scalar(0, rows));
    const ValueId scores = builder_.times(
        builder_.add(MatMul{}, {rows, builder_.transpose(keys, {0, 1, 3, 2})}), scale_);
    const ValueId y = builder_.add(
        MatMul{}, {builder_.add(Softmax{}, {builder_.binary(Add, scores, mask)}), values});
    return {with_heads_joined(builder_, builder_.reshape(y, builder_.shape(queries))), keys,
            values};
  }

 private:
  enum Input : uint8_t { kPastKeys = 3, kLastPositions = 5, kTotalLength, kCosines, kSines };

  ValueId turned(ValueId x) {
    if (!call_.flag("do_rotary")) return x;
    const auto angles = [&](size_t index) {
      expect_rank("cache", builder_.type(call_.input(index)), 2);
      return builder_.unsqueeze(builder_.gather(call_.input(index), 0, positions_), 1);
    };
    const ValueId cosines = angles(kCosines);
    return rotated(builder_, x, cosines, angles(kSines), call_.flag("rotary_interleaved"));
  }

  /// The past with `fresh` at its positions. It grows to the total length, if it is shorter.
  ValueId present(ValueId fresh, size_t past_index) {
    if (!call_.has_input(past_index)) return fresh;
    const ValueId past = call_.input(past_index);
    expect_rank("past", builder_.type(past), 4);
    const int64_t before = builder_.shape(past)[2];
    const int64_t length = std::max(before, call_.whole_number(kTotalLength, "total length"));
    expect_range("total length", length, tokens_, before + tokens_);
    const ValueId all = builder_.concat({past, fresh}, 2);
    const ValueId places = builder_.cast(builder_.iota(length), DType::I32);
    std::vector<ValueId> sequences;
    for (int64_t i = 0; i < batch_; ++i) {
      const ValueId token = builder_.binary(Sub, places, builder_.at(first_, 0, i));
      const auto is_below = [&](int64_t end) {
        return builder_.compare(Compare::Kind::Less, token,
                                builder_.scalar(static_cast<double>(end), token));
      };
      const ValueId sources = builder_.select(
          is_below(0), places,
          builder_.select(is_below(tokens_), builder_.plus(token, static_cast<double>(before)),
                          places));
      sequences.push_back(builder_.gather(builder_.slice(all, 0, i, 1), 2, sources));
    }
    return builder_.concat(sequences, 0);
  }

  Builder& builder_;
  const Call& call_;
  int64_t batch_, tokens_, heads_, kv_heads_, size_;
  float scale_;
  std::vector<ValueId> parts_;  ///< The queries, keys and values, with their heads joined.
  ValueId first_;               ///< The position of each sequence's first token, as [batch, 1].
  ValueId positions_;           ///< The positions of all tokens, as [batch, tokens].
};

Results group_query_attention(Builder& builder, const Call& call) {
  GroupedAttention attention(builder, call);
  const int64_t room = builder.import().options.cached_positions;
  return room > 0 ? attention.with_state(room) : attention.with_past();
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
    {"com.microsoft.GroupQueryAttention", group_query_attention, 14,
     "do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale softcap"},
    {"Einsum", einsum, 64, "equation"},
};

}  // namespace

std::span<const Operator> attention_operators() { return kAttentionOperators; }

}  // namespace tg::onnx
