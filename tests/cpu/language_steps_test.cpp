#include <cmath>

#include "base/error.hpp"
#include "cpu/cpu_support.hpp"
#include "graph/ops/blocks.hpp"
#include "graph/ops/cached_attention.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/text.hpp"

namespace tg::cpu {
namespace {

class LanguageStepTest : public RandomTensors {
 protected:
  Tensor uniform(Shape extents) { return tensor({DType::F32, std::move(extents)}); }

  BlockFormat some_format(int element) {
    constexpr int64_t kGroups[] = {16, 32, 32, 64, 96};
    return {static_cast<BlockFormat::Element>(element), kGroups[between(0, 4)], coin(), coin()};
  }

  /// `reals` gets the weights, which are exact in any format.
  Tensor matrix(const BlockFormat& format, int64_t rows, int64_t columns,
                std::vector<float>& reals) {
    Tensor made = Tensor::zeros(TensorType::in_blocks(format, rows, columns));
    const BlockLayout layout = made.type.layout();
    const int64_t half = format.is_integer() ? 1 << (layout.bits - 1) : 128;
    for (int64_t row = 0; row < rows; ++row) {
      std::vector<int8_t> numbers;
      std::vector<float> scales, offsets;
      for (int64_t i = 0; i < columns; ++i) {
        if (i % format.group == 0) {
          scales.push_back(static_cast<float>(format.is_integer() ? between(-9, 9) : 8) / 8 /
                           static_cast<float>(half));
          offsets.push_back(format.is_integer() && format.has_offsets
                                ? static_cast<float>(between(-4, 4)) / 4
                                : 0);
        }
        numbers.push_back(static_cast<int8_t>(coin()   ? between(-half, half - 1)
                                              : coin() ? -half
                                                       : half - 1));
        reals.push_back(scales.back() * static_cast<float>(numbers.back()) + offsets.back());
      }
      if (format.is_integer()) {
        layout.set_row(made.storage->data(), row, numbers, scales, offsets);
        continue;
      }
      constexpr DType kFloats[] = {DType::F16, DType::BF16, DType::F32};
      const Tensor own = Tensor::zeros({kFloats[static_cast<int>(format.element) - 4], {columns}});
      own.set_doubles(std::vector<double>(reals.end() - columns, reals.end()));
      layout.set_row(made.storage->data(), row, own.storage->data(), layout.bits / 8);
    }
    return made;
  }

  /// The graph's last stage must give the reference's results on every table, at any alignment.
  void check(const Graph& graph, const std::vector<Tensor>& operands, float slack) {
    verify(graph);
    const Node& node = graph.nodes.back();
    std::vector<Tensor> changed;
    for (const Tensor& operand : operands)
      changed.push_back({operand.type, std::make_shared<TensorBytes>(*operand.storage)});
    const std::vector<float> expected = evaluate(graph, node, changed)[0].reals();
    for (const kernels::KernelTable& table : kernels::tested_kernels()) {
      const Executor executor(graph, coin() ? one_thread_ : three_threads_, {}, Fusion::Off, table);
      ASSERT_FALSE(executor.stages().back().is_reference);
      std::vector<kernels::Misaligned> inputs;
      for (const Tensor& operand : operands) inputs.emplace_back(operand.bytes());
      std::vector<std::span<uint8_t>> from;
      for (kernels::Misaligned& input : inputs) from.push_back(input.span());
      kernels::Misaligned output(expected.size() * sizeof(float));
      executor.stages().back().step(from, std::vector{output.span()});
      const std::vector<float> found =
          Tensor::from_bytes(graph.type(node.outputs[0]), output.contents()).reals();
      for (size_t i = 0; i < found.size(); ++i) {
        ASSERT_TRUE(std::isnan(expected[i]) ? std::isnan(found[i])
                                            : std::abs(found[i] - expected[i]) <= slack)
            << table.name << ": element " << i << " is " << found[i] << ", not " << expected[i]
            << "\n"
            << to_text(graph);
      }
      for (size_t i = 0; i < inputs.size(); ++i)
        ASSERT_TRUE(*changed[i].storage == inputs[i].contents()) << table.name << ": operand " << i;
    }
  }

  static Graph graph_with(const Op& op, const std::vector<Tensor>& operands,
                          size_t state = SIZE_MAX) {
    Graph graph;
    std::vector<ValueId> ids;
    for (const Tensor& operand : operands) {
      const std::string name = std::to_string(ids.size());
      if (ids.size() == state) {
        const auto scratch = std::make_shared<ops::Scratch>();
        scratch->is_state = true;
        graph.nodes.push_back(
            {scratch, {}, {ids.emplace_back(graph.add_value(name, operand.type))}, {name}});
      } else {
        ids.push_back(operand.type.blocks ? graph.add_constant(name, operand)
                                          : graph.add_input(name, operand.type));
      }
    }
    graph.outputs = {graph.add_node(op.clone(), ids, "y")};
    return graph;
  }
};

TEST_F(LanguageStepTest, BlocksHoldTheirWeights) {
  for (int round = 0; round < 28; ++round) {
    std::vector<float> reals;
    const Tensor made = matrix(some_format(round % 7), between(1, 40), between(1, 130), reals);
    EXPECT_EQ(made.reals(), reals) << round;
    const std::vector<Tensor> operands{Tensor::from_ints({DType::I64, {2}}, Shape{-1, 0}), made};
    const Graph graph = graph_with(ops::BlockGather(), operands);
    Blobs blobs;
    const Graph again =
        parse_graph(to_text(graph, blobs), [&](int64_t number) { return blobs.all().at(number); });
    const int64_t width = made.type.shape[1];
    std::vector<float> rows(reals.end() - width, reals.end());
    rows.insert(rows.end(), reals.begin(), reals.begin() + width);
    EXPECT_EQ(evaluate(again, {operands.data(), 1})[0].reals(), rows) << round;
  }
}

TEST_F(LanguageStepTest, BlockProducts) {
  for (int round = 0; round < 56 && !HasFailure(); ++round) {
    const int64_t rows = between(1, 70), columns = between(1, 140);
    std::vector<float> reals;
    std::vector operands{uniform({round % 3 == 0 ? 1 : between(2, 16), columns}),
                         matrix(some_format(round % 7), rows, columns, reals)};
    if (coin()) operands.push_back(uniform({rows}));
    if (round % 5 == 0) std::fill_n(operands[0].as<float>().begin(), columns, 0);
    if (round % 8 == 1) operands[0].as<float>().back() = NAN;
    ops::BlockProduct op;
    op.rounds_input = round % 4 != 3;
    check(graph_with(op, operands), operands, 1e-4F);
  }
}

TEST_F(LanguageStepTest, CachedAttention) {
  for (int round = 0; round < 16 && !HasFailure(); ++round) {
    const int64_t batch = between(1, 2), tokens = coin() ? 1 : between(2, 20),
                  kv_heads = between(1, 2);
    const int64_t size = between(2, 40), position = between(0, 50);
    ops::CachedAttention op;
    op.heads = kv_heads * between(1, 3);
    op.scale = real(0.1F, 1);
    op.has_interleaved_pairs = coin();
    const TensorType cache =
        op.cache_type(coin() ? DType::F16 : DType::F32, batch, kv_heads, position + tokens, size);
    std::vector operands{uniform({batch, tokens, op.heads * size}),
                         uniform({batch, tokens, kv_heads * size}),
                         uniform({batch, tokens, kv_heads * size}),
                         Tensor::from_ints({DType::I32, {1}}, Shape{position}), tensor(cache)};
    if (round % 4 != 0) {
      const Shape angles{tokens, between(1, size / 2)};
      operands.insert(operands.end(), {uniform(angles), uniform(angles)});
    }
    const Graph graph = graph_with(op, operands, op.kCache);
    check(graph, operands, 1e-5F);
    operands[op.kPosition].set_ints(Shape{cache.shape[3] - tokens + 1});
    operands.erase(operands.begin() + op.kCache);
    EXPECT_THROW(Executor(graph, one_thread_).run(operands), tensorglass::Error);
  }
}

TEST_F(LanguageStepTest, RmsNorm) {
  for (int round = 0; round < 10; ++round) {
    ops::Normalise op;
    op.axes = {1};
    op.epsilon = 1e-3F;
    op.gain = real(0.5F, 2);
    const std::vector operands{uniform({between(1, 3), between(1, 70)})};
    check(graph_with(op, operands), operands, 1e-5F);
  }
}

}  // namespace
}  // namespace tg::cpu
