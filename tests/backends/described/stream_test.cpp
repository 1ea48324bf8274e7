#include <random>

#include "backends/described/stream.hpp"
#include "compiler/compile.hpp"
#include "devices/simulated/executor.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/unary.hpp"
#include "graph/text.hpp"
#include "npu/program/text.hpp"
#include "passes/simplify.hpp"
#include "quant/quantise.hpp"
#include "runtime/npu_call.hpp"
#include "support/errors.hpp"
#include "support/graphs.hpp"
#include "target/fields.hpp"

namespace tg {
namespace {

Target two_cores() { return with_settings(load_target("hybrid"), {"cores=2"}); }

Package compiled(const Graph& graph) {
  compiler::Options options{.pins = {.all_on_npu = true}, .units = {compiler::Split::Space}};
  return compiler::compile(graph, two_cores(), options).package;
}

Package attention() {
  return compiled(
      parse_graph("input %q: float16[2, 6, 8]\n"
                  "input %k: float16[2, 8, 6]\n"
                  "%s: float16[2, 6, 6] = MatMul(%q, %k)\n"
                  "%p: float16[2, 6, 6] = Softmax(%s)\n"
                  "%y: float16[2, 6, 6] = Unary(%p) kind=gelu\n"
                  "output %y\n"));
}

Package random_integers(std::mt19937& random) {
  Graph graph = random_float_graph(random);
  passes::simplify(graph);
  return compiled(quant::quantise(graph, quant::Ranges(graph.values.size(), {-4, 4})));
}

Value* first_stream(Package& package) {
  for (const Node& node : package.graph.nodes) {
    if (node.as<ops::Delegate>())
      return &package.graph.values[node.inputs[ops::Delegate::kProgram]];
  }
  return nullptr;
}

TEST(NativeStream, EncodesWhatItDecodedToTheSameBytes) {
  std::mt19937 random(1);
  int streams = 0;
  for (int trial = 0; trial < 20; ++trial) {
    Package package = trial == 0 ? attention() : random_integers(random);
    if (!first_stream(package)) continue;
    EXPECT_EQ(described::encode(decode_calls(package)[0]), *first_stream(package)->data);
    ++streams;
  }
  EXPECT_GT(streams, 10);
}

TEST(NativeStream, NamesWhatAnotherTargetOrReleaseLacks) {
  Package package = attention();
  Bytes stream = *first_stream(package)->data;
  const auto decoding = [&](const Target& target) {
    return [&stream, target] { described::decode(stream, LayerTable(), *target.npu); };
  };
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "for core 1", decoding(load_target("hybrid"))));
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "no vector engine",
                         decoding(with_settings(two_cores(), {"vector=false"}))));
  stream.pop_back();
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "without a stop", decoding(two_cores())));
  stream[4] = 2;
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "version 2", decoding(two_cores())));
}

TEST(NativeStream, ADamagedOneIsRefusedOrRunsWithinItsMemory) {
  std::mt19937 random(2);
  ThreadPool pool(1);
  int refused = 0;
  int ran = 0;
  for (int model = 0; model < 8; ++model) {
    const Package whole = model % 4 == 0 ? attention() : random_integers(random);
    std::vector<Tensor> inputs;
    for (const ValueId id : whole.graph.inputs)
      inputs.push_back(Tensor::zeros(whole.graph.type(id)));
    for (int trial = 0; trial < 400; ++trial) {
      Package package = whole;
      Value* stream = first_stream(package);
      if (!stream) break;
      Bytes bytes = *stream->data;
      bytes[random() % bytes.size()] = static_cast<uint8_t>(random() % (trial % 2 ? 256 : 16));
      stream->data = std::make_shared<TensorBytes>(std::move(bytes));
      try {
        const Checks checks = trial % 3 ? Checks::BoundsOnly : Checks::Strict;
        make_executor(std::move(package), pool, {checks}).run(inputs);
        ++ran;
      } catch (const Error& error) {
        EXPECT_NE(error.kind(), ErrorKind::Internal) << error.what();
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_GT(ran, 100);
}

}  // namespace
}  // namespace tg
