#pragma once

#include <map>
#include <set>

#include "common/host_graph.hpp"
#include "onnxruntime/abi.hpp"

namespace tensorglass::ort {

/// ONNX Runtime's graph, which must outlive this, as one that can be written as ONNX files.
class OnnxGraph final : public hosts::HostGraph {
 public:
  explicit OnnxGraph(const Graph* graph);

  std::string model(std::span<const int> some, const hosts::Ports& ports) const override;

  std::vector<const ort::Node*> originals;  ///< ONNX Runtime's own node for each of ours.

 private:
  int id_of(const ValueInfo* info);
  void add(const ort::Node* original);

  std::map<std::string, int64_t> opsets_;  ///< The opset version of each domain.
  std::vector<const ValueInfo*> infos_;    ///< There is one entry for each value.
  std::map<std::string, int> ids_;
  std::set<std::string> node_names_;
  std::vector<std::string> protos_;  ///< The serialised NodeProto of each node.
};

/// An entry is null where an optional one is left out.
std::vector<const ValueInfo*> inputs_of(const Node* node);
std::vector<const ValueInfo*> outputs_of(const Node* node);

std::vector<int64_t> shape_of(const Value* tensor);

}  // namespace tensorglass::ort
