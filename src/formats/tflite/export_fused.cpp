// The operators that exist for TFLite's sake, each written as the one that it came from.

#include <flatbuffers/flexbuffers.h>

#include "base/error.hpp"
#include "formats/tflite/export.hpp"
#include "formats/tflite/limits.hpp"
#include "graph/ops/detections.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/svdf.hpp"

namespace tg::tflite {
namespace {

void write(const Graph& graph, const Node& node, const ops::Hybrid& op, Operator& result) {
  const TensorType& x = graph.type(node.inputs[0]);
  const Value& weights = graph.values[node.inputs[1]];
  const Shape& kernel = weights.type.shape;
  const auto activation = fused_activation(op.conv.bounds, x);
  if (!activation) unsupported("TFLite has nothing like its bounds");
  if (result.inputs.size() < 3)
    result.inputs.push_back({kAbsent, Tensor::zeros({DType::F32, {kernel[0]}})});
  const fb::TensorType default_bias = fb::TensorType::FLOAT32;
  if (op.kind == ops::Hybrid::Kind::FullyConnected) {
    result.code = Code::FULLY_CONNECTED;
    result.version = !op.is_symmetric ? 9 : x.rank() != 2 ? 5 : 3;
    return result.set_options(fb::CreateFullyConnectedOptions, *activation, 0, x.rank() != 2,
                              !op.is_symmetric, default_bias);
  }
  const auto padding = padding_mode(op.conv.window, x.shape, kernel[1], kernel[2]);
  if (!padding) unsupported("TFLite has nothing like its padding");
  const auto [rows, columns] = op.conv.window;
  if (op.kind == ops::Hybrid::Kind::Conv) {
    result.code = Code::CONV_2D;
    result.version = op.conv.groups > 1 ? 6 : weights.type.quant->is_per_axis() ? 5 : 2;
    return result.set_options(fb::CreateConv2DOptions, *padding, columns.stride, rows.stride,
                              *activation, columns.dilation, rows.dilation, default_bias);
  }
  if (!weights.is_constant()) unsupported("its weights are not constant");
  result.code = Code::DEPTHWISE_CONV_2D;
  result.version = 6;
  result.inputs[1] = depthwise_weights(weights);
  result.set_options(fb::CreateDepthwiseConv2DOptions, *padding, columns.stride, rows.stride,
                     kernel[0] / op.conv.groups, *activation, columns.dilation, rows.dilation);
}

void write(const Graph& graph, const Node& node, const ops::Lstm& op, Operator& result) {
  result.code = Code::UNIDIRECTIONAL_SEQUENCE_LSTM;
  result.inputs.assign(ops::Lstm::kRoles, {});
  for (size_t i = 0; i < op.roles.size(); ++i) result.inputs[op.roles[i]] = {node.inputs[i]};
  if (!is_float(graph.type(node.inputs[0]).dtype)) {
    // Only layer normalisation would use the gates' entries.
    result.intermediates.assign(ops::Lstm::kGates, {DType::F32, {0}});
    result.intermediates.push_back(
        {DType::I8,
         {0},
         Quantisation::per_tensor(op.hidden_scale, static_cast<int32_t>(op.hidden_zero_point))});
  } else if (graph.type(node.inputs[1]).quant) {
    result.version = op.is_symmetric ? 2 : 3;
  }
  result.set_options(fb::CreateUnidirectionalSequenceLSTMOptions, op.activation, op.cell_limit,
                     op.projection_limit, op.is_time_major, !op.is_symmetric, false);
}

void write(const Graph& graph, const Node& node, const ops::Svdf& op, Operator& result) {
  const TensorType& times = graph.type(node.inputs[ops::Svdf::kTimeWeights]);
  const auto activation = fused_activation(op.bounds, {DType::F32});
  if (!activation) unsupported("TFLite has nothing like its bounds");
  result.code = Code::SVDF;
  const bool is_hybrid = times.quant && is_float(graph.type(node.inputs[0]).dtype);
  result.version = is_hybrid ? (op.is_symmetric ? 2 : 4) : times.quant ? 3 : 1;
  result.set_options(fb::CreateSVDFOptions,
                     times.shape[0] / graph.type(node.inputs[ops::Svdf::kBias]).shape[0],
                     *activation, is_hybrid && !op.is_symmetric);
}

void write(const ops::Detections& op, Operator& result) {
  flexbuffers::Builder options;
  options.Map([&] {
    options.Int("num_classes", op.classes);
    options.Int("max_detections", op.most);
    options.Bool("use_regular_nms", op.is_per_class);
    options.Int("detections_per_class", op.most_per_class);
    options.Int("max_classes_per_detection", op.classes_per_box);
    options.Float("nms_score_threshold", op.score_threshold);
    options.Float("nms_iou_threshold", op.iou_threshold);
    options.Float("y_scale", op.y_scale);
    options.Float("x_scale", op.x_scale);
    options.Float("h_scale", op.height_scale);
    options.Float("w_scale", op.width_scale);
  });
  options.Finish();
  result.custom_name = kDetectionPostProcess;
  append_bytes(result.custom_options, options.GetBuffer());
}

}  // namespace

bool export_fused(const Graph& graph, const Node& node, Operator& result) {
  if (const auto* hybrid = node.as<ops::Hybrid>()) {
    write(graph, node, *hybrid, result);
  } else if (const auto* lstm = node.as<ops::Lstm>()) {
    write(graph, node, *lstm, result);
  } else if (const auto* detections = node.as<ops::Detections>()) {
    write(*detections, result);
  } else if (const auto* svdf = node.as<ops::Svdf>()) {
    write(graph, node, *svdf, result);
  } else if (node.as<ops::ReadState>()) {
    result.code = Code::READ_VARIABLE;
  } else if (node.as<ops::WriteState>()) {
    result.code = Code::ASSIGN_VARIABLE;
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::tflite
