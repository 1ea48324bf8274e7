#include <protozero/pbf_writer.hpp>

#include "formats/onnx/reader.hpp"
#include "graph/text.hpp"
#include "passes/simplify.hpp"
#include "support/errors.hpp"

namespace tg {
namespace {

using tensorglass::CustomOperator;

/// y = own.Scale(x, by=3), on a float32 scalar.
std::string scaling_model() {
  using Writer = protozero::pbf_writer;
  std::string bytes;
  Writer model(bytes);
  model.add_int64(1, 10);
  {
    Writer graph(model, 7);
    {
      Writer node(graph, 1);
      node.add_string(1, "x");
      node.add_string(2, "y");
      node.add_string(4, "Scale");
      node.add_string(7, "own");
      Writer attribute(node, 5);
      attribute.add_string(1, "by");
      attribute.add_float(2, 3);
      attribute.add_int64(20, 1);
    }
    for (const auto& [field, name] : {std::pair{11, "x"}, {12, "y"}}) {
      Writer port(graph, field);
      port.add_string(1, name);
      Writer type(port, 2);
      Writer tensor(type, 1);
      tensor.add_int64(1, 1);
      tensor.add_string(2, "");
    }
  }
  return bytes;
}

TEST(OnnxCallback, RunsButCannotBeStored) {
  const std::string model = scaling_model();
  EXPECT_TRUE(
      fails_with(ErrorKind::Unsupported, "as a callback", [&] { onnx::read(as_bytes(model)); }));

  ReadOptions options;
  options.custom_operators[{"own", "Scale"}] = {
      [](const std::vector<CustomOperator::Type>& inputs, const auto&) { return inputs; },
      [](const auto& inputs, const auto& outputs, const CustomOperator::Attributes& attributes) {
        *static_cast<float*>(outputs[0].data) =
            *static_cast<const float*>(inputs[0].data) * attributes.reals.at("by")[0];
      }};
  Graph graph = onnx::read(as_bytes(model), options);
  passes::simplify(graph);
  const Tensor x = Tensor::from_floats({}, std::vector{1.5F});
  EXPECT_EQ(evaluate(graph, {&x, 1})[0].reals(), std::vector{4.5F});
  Blobs blobs;
  EXPECT_TRUE(
      fails_with(ErrorKind::Unsupported, "a file cannot hold", [&] { to_text(graph, blobs); }));
}

}  // namespace
}  // namespace tg
