#pragma once

#include "common/host_graph.hpp"
#include "litert/abi.hpp"

namespace tensorglass::litert {

/// An interpreter's first subgraph, as one that can be written as TFLite files. Values have the
/// numbers of its tensors. It is valid only while the delegate is being applied.
class TfliteGraph final : public hosts::HostGraph {
 public:
  explicit TfliteGraph(Context& context);

  std::string model(std::span<const int> some, const hosts::Ports& ports) const override;
  std::string resizable_model(std::span<const int> some, const hosts::Ports& ports) const override;

  /// A node as the interpreter had it before any was replaced.
  struct Original {
    int number;
    int32_t code;
    std::vector<int> inputs;
    const void* options;
  };
  std::vector<Original> originals;

 private:
  void add(int number);
  std::string file(std::span<const int> some, const hosts::Ports& ports, bool is_resizable) const;

  Context& context_;
  /// Each value's offset, if the model has NPU calls and a memory plan for them.
  std::vector<int32_t> arena_offsets_;
};

}  // namespace tensorglass::litert
