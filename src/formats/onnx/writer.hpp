#pragma once

#include <map>

#include "graph/graph.hpp"

namespace tg::onnx {

/// A Conv, ConvTranspose, Pool or Resize whose image and weights have ONNX's order of axes. It
/// exists only in graphs that are about to be written.
struct ChannelsFirst final : OpBase<ChannelsFirst> {
  static constexpr std::string_view kName = "ChannelsFirst";

  std::shared_ptr<const Op> inner;
  TensorType output;

  void fields(FieldVisitor& visitor) override;
  std::vector<TensorType> infer(Types) const override { return {output}; }
  std::optional<std::string> obstacle(Types, Types) const override {
    return "it is only for writing ONNX";
  }
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// A file beside one or more models that holds their larger constants, each once.
struct ExternalData {
  std::string name;
  Bytes contents;
  std::map<std::string, int64_t> offsets;  ///< By the hash of a constant's bytes.
};

/// Narrow types for the constants that they hold exactly. Not every runtime has them.
struct Storage {
  bool nibbles = false;
  /// If not 0, so many input channels of nibbles may have a scale of their own.
  int64_t group_size = 0;
  /// If not 0, float weights may have come from blocks of so many nibbles.
  int64_t block_size = 0;
  bool bfloat16 = false;
  /// If not 0, the highest opset that the file may have, from kOldestWrittenOpset up.
  int64_t opset = 0;
  ExternalData* external = nullptr;  ///< If it is null, the model holds all its constants.
};

inline constexpr int64_t kOldestWrittenOpset = 13;

/// Whether the graph's constants may be too large for the one file that protobuf allows.
bool needs_external_data(const Graph& graph);

/// A graph that passes::to_onnx_form() has prepared, as a standard ONNX model of the lowest opset
/// from 18 up that has all its operators, unless `storage` asks for an older one. Throws
/// Unsupported with every node that ONNX lacks.
Bytes write(const Graph& graph, const Storage& storage = {});

struct OpenFile {
  Bytes bytes;
  bool has_tables = false;  ///< It cuts constants, which are as long as in the first graph.
};

/// Does the same for one model at several shapes, of which the first has the longest axes. The axes
/// that differ are open in the file, which fails for an input that is larger than its shape in
/// `limits`. Throws Unsupported if the graphs differ in other ways.
OpenFile write_open(std::span<const Graph> graphs, std::span<const Shape> limits,
                    const Storage& storage);

/// The operators that write() makes of one node, such as Conv and Relu. Throws as it does.
std::vector<std::string> written_operators(const Graph& graph, const Node& node,
                                           const Storage& storage = {});

}  // namespace tg::onnx
