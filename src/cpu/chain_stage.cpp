#include <utility>

#include "cpu/convolutions.hpp"
#include "cpu/fusion.hpp"
#include "cpu/line_functions.hpp"
#include "graph/text.hpp"

namespace tg::cpu {
namespace {

using kernels::Lines;
using kernels::Results;

/// An elementwise operator that is fused into a convolution's epilogue.
struct Touch {
  enum class Operand : uint8_t { None, Whole, Channels, Single };

  void apply(const Results& results, int64_t first_pixel, Buffers inputs) const {
    const Lines::Operand own{results.data, results.pixel_step};
    Lines::Operand other = own;
    if (operand == Operand::Single) {
      other = {inputs[input].data(), 0, true};
    } else if (operand != Operand::None) {
      const int64_t step = operand == Operand::Whole ? channels * element : 0;
      other = {&inputs[input][(first_pixel + results.first_pixel) * step +
                              results.first_channel * element],
               step};
    }
    Lines lines{is_second ? other : own, is_second ? own : other, results.data,
                results.pixel_step,      results.pixels,          results.channels};
    if (results.pixel_step == results.channels * element && operand != Operand::Channels)
      lines.count *= std::exchange(lines.rows, 1);
    function(lines);
  }

  std::function<void(const Lines&)> function;
  int64_t channels, element;
  Operand operand = Operand::None;
  size_t input = 0;        ///< The stage's input that holds the operand.
  bool is_second = false;  ///< Whether the convolution's results are the second operand.
};

/// The kernels that compute a Layer for one image.
struct Kernels {
  /// Calls `body(epilogue)` for one image.
  template <class Body>
  void with_epilogue(int64_t image, Buffers inputs, const Body& body) const {
    const auto apply = [&](const Results& results) {
      for (const Touch& touch : touches) touch.apply(results, image * pixels, inputs);
    };
    body(touches.empty() ? kernels::Epilogue() : kernels::Epilogue(apply));
  }

  void run(const uint8_t* from, uint8_t* to, int64_t image, Buffers inputs,
           kernels::Workers& workers) const {
    with_epilogue(image, inputs, [&](const kernels::Epilogue& epilogue) {
      for (const PlacedConvolution& one : placed)
        one.kernel.run(from, to + one.output_offset, workers, epilogue);
    });
  }

  std::vector<PlacedConvolution> placed;
  int64_t pixels;
  std::vector<Touch> touches;
};

/// Makes a layer's kernels, and adds its operands, names and MACs to `stage`.
Kernels kernels_of(const Context& context, const std::vector<Work>& works, const Layer& layer,
                   int64_t pixel_step, Stage& stage) {
  const Work& main = works[layer.convolution];
  const TensorType& out = context.out(main);
  const int64_t channels = out.shape.back();
  Kernels kernels{convolutions(context, main, pixel_step),
                  out.elements() / channels / image_count(context.graph, main)};
  for (const PlacedConvolution& one : kernels.placed)
    context.workers.reserve(one.kernel.scratch_bytes());
  stage.kernel +=
      (stage.kernel.empty() ? "" : " + ") + std::string(kernels.placed[0].kernel.name());
  stage.macs += macs_of(context.graph, main);
  stage.node.sources.insert(stage.node.sources.end(), main.sources.begin(), main.sources.end());
  ValueId results = main.outputs[0];
  for (const size_t index : layer.epilogue) {
    const Work& work = works[index];
    Touch& touch = kernels.touches.emplace_back(
        Touch{line_function(context, work)->apply, channels, byte_width(out.dtype)});
    if (work.inputs.size() == 2) {
      touch.is_second = work.inputs[1] == results;
      touch.input = stage.node.inputs.size();
      stage.node.inputs.push_back(work.inputs[!touch.is_second]);
      const int64_t count = context.graph.type(stage.node.inputs.back()).elements();
      touch.operand = count == out.elements() ? Touch::Operand::Whole
                      : count == 1            ? Touch::Operand::Single
                                              : Touch::Operand::Channels;
    }
    stage.kernel += " + " + (work.table ? "table" : short_name(*work.op));
    stage.node.sources.insert(stage.node.sources.end(), work.sources.begin(), work.sources.end());
    results = work.outputs[0];
  }
  return kernels;
}

}  // namespace

Stage chain_stage(const Context& context, const std::vector<Work>& works, const Chain& chain) {
  const Work& first = works[chain.layers[0].convolution];
  const ValueId results = works[chain.last()].outputs[0];
  Stage stage{
      {first.op, {first.inputs[0]}, {chain.concat ? works[*chain.concat].outputs[0] : results}}};
  stage.is_integer = context.in(first).quant.has_value();
  const TensorType& out = context.out(stage.node);
  int64_t offset = 0;
  for (size_t i = 0; chain.concat && works[*chain.concat].inputs[i] != results; ++i)
    offset += context.in(works[*chain.concat], i).shape.back() * byte_width(out.dtype);

  const bool has_two = chain.layers.size() == 2;
  const int64_t images = image_count(context.graph, first);
  std::optional<Kernels> before;
  if (has_two)
    before = kernels_of(context, works, chain.layers[0], context.out(first).shape.back(), stage);
  const Kernels last = kernels_of(context, works, chain.layers.back(), out.shape.back(), stage);
  const auto pair = has_two ? kernels::ConvPair::of(before->placed[0].kernel, last.placed[0].kernel)
                            : std::nullopt;
  if (pair) context.workers.reserve(pair->scratch_bytes());
  const auto between =
      std::make_shared<AlignedBytes>(has_two && !pair ? context.out(first).bytes() / images : 0);

  stage.step = [=, in_bytes = context.in(first).bytes() / images, out_bytes = out.bytes() / images,
                &workers = context.workers](Buffers inputs, Buffers outputs) {
    for (int64_t image = 0; image < images; ++image) {
      const uint8_t* from = &inputs[0][image * in_bytes];
      uint8_t* to = &outputs[0][image * out_bytes + offset];
      if (!pair) {
        if (before) before->run(from, between->data(), image, inputs, workers);
        last.run(before ? between->data() : from, to, image, inputs, workers);
        continue;
      }
      before->with_epilogue(image, inputs, [&](const kernels::Epilogue& one) {
        last.with_epilogue(image, inputs, [&](const kernels::Epilogue& two) {
          pair->run(from, to, workers, one, two);
        });
      });
    }
  };
  return stage;
}

}  // namespace tg::cpu
