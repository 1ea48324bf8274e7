// The plugin execution provider. docs/guides/hosts.md is the guide.
#include <algorithm>

#include "common/offload.hpp"
#include "onnxruntime/graph.hpp"
#include "tensorglass/runtime.h"

namespace tensorglass::ort {
namespace {

constexpr const char* kName = "TensorglassExecutionProvider";
/// ONNX Runtime keeps a provider's options among the session's, behind its name in lower case.
constexpr std::string_view kPrefix = "ep.tensorglassexecutionprovider.";

/// Nothing that `body` throws reaches ONNX Runtime.
template <class Body>
Status* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return kCreateStatus(error.kind() == ErrorKind::BadInput ? kInvalidArgument : kFail,
                         error.what());
  } catch (const std::exception& error) {
    return kCreateStatus(kFail, error.what());
  }
}

std::vector<std::pair<std::string, std::string>> own_options(const SessionOptions* options) {
  const std::unique_ptr<Pairs, decltype(kReleasePairs)> pairs(kConfigEntries(options));
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  kPairs(pairs.get(), &keys, &values, &count);
  std::vector<std::pair<std::string, std::string>> own;
  for (size_t i = 0; i < count; ++i) {
    if (std::string_view(keys[i]).starts_with(kPrefix))
      own.emplace_back(keys[i] + kPrefix.size(), values[i]);
  }
  return own;
}

/// Where each of `names` is among a fused node's operands.
std::vector<size_t> places_of(const std::vector<std::string>& names,
                              const std::vector<const ValueInfo*>& operands) {
  std::map<std::string, size_t> by_name;
  for (size_t i = 0; i < operands.size(); ++i) by_name[kValueName(operands[i])] = i;
  std::vector<size_t> places;
  for (const std::string& name : names) {
    if (!by_name.contains(name))
      throw Error(ErrorKind::Internal, "ONNX Runtime's fused node lacks the tensor " + name);
    places.push_back(by_name[name]);
  }
  return places;
}

/// One fused node.
class Kernel : public ComputeInfo {
 public:
  Kernel(std::shared_ptr<hosts::Part> part, const Node* fused)
      : part_(std::move(part)),
        inputs_(places_of(part_->inputs, inputs_of(fused))),
        outputs_(places_of(part_->outputs, outputs_of(fused))) {
    part_->open();
    create_state = [](ComputeInfo* self, void*, void** state) -> Status* {
      *state = self;
      return nullptr;
    };
    compute = [](ComputeInfo* self, void*, KernelContext* context) {
      return guarded([&] { static_cast<Kernel*>(self)->run(context); });
    };
    release_state = [](ComputeInfo*, void*) {};
  }

 private:
  void run(KernelContext* context) const {
    hosts::Shapes shapes(inputs_.size());
    std::vector<Input> from;
    for (const size_t place : inputs_) {
      const Value* tensor = nullptr;
      kKernelInput(context, place, &tensor);
      if (!tensor) throw Error(ErrorKind::BadInput, "an input has no value");
      const std::vector<int64_t>& shape = shapes[from.size()] = shape_of(tensor);
      from.push_back({kData(tensor), kByteSize(tensor), shape});
    }
    const std::shared_ptr<const Signature> signature = part_->prepare(shapes);
    std::vector<Output> to;
    for (const size_t place : outputs_) {
      const std::vector<int64_t>& shape = signature->outputs[to.size()].shape;
      Value* tensor = nullptr;
      kKernelOutput(context, place, shape.data(), shape.size(), &tensor);
      to.push_back({kMutableData(tensor), kByteSize(tensor)});
    }
    part_->run(from, to);
  }

  std::shared_ptr<hosts::Part> part_;
  std::vector<size_t> inputs_;
  std::vector<size_t> outputs_;
};

class OurProvider : public Provider {
 public:
  OurProvider(const SessionOptions* options, const Logger* logger)
      : logger_(logger), settings_(own_options(options)) {
    settings_.options.note = [logger](const std::string& text) {
      log(logger, Severity::Warning, text);
    };
    name = [](const Provider*) { return kName; };
    claim = [](Provider* self, const Graph* graph, SupportInfo* info) {
      return guarded([&] { static_cast<OurProvider*>(self)->claim_nodes(graph, info); });
    };
    compile = [](Provider* self, const Graph**, const Node** fused, size_t count,
                 ComputeInfo** infos, Node**) {
      return guarded([&] { static_cast<OurProvider*>(self)->make_kernels({fused, count}, infos); });
    };
    release_infos = [](Provider*, ComputeInfo** infos, size_t count) {
      for (const ComputeInfo* info : std::span(infos, count))
        delete static_cast<const Kernel*>(info);
    };
    // The layout is ONNX's, so that the graph comes as the model has it.
    preferred_layout = [](Provider*, int* layout) -> Status* {
      *layout = 0;
      return nullptr;
    };
  }

 private:
  static void log(const Logger* logger, Severity severity, const std::string& text) {
    kLog(logger, severity, text.c_str(), "tensorglass", 0, kName);
  }

  void claim_nodes(const Graph* host_graph, SupportInfo* info) {
    if (kParentNode(host_graph)) return;
    const OnnxGraph graph(host_graph);
    if (graph.nodes.empty()) return;
    const auto claim_all = [&](std::span<const int> nodes) {
      std::vector<const Node*> originals;
      for (const int index : nodes) originals.push_back(graph.originals[index]);
      fuse(info, originals.data(), originals.size());
    };
    try {
      hosts::Offload offload(graph, settings_);
      for (const std::vector<int>& nodes : offload.parts()) {
        const std::shared_ptr<hosts::Part> part = offload.cut(nodes);
        for (const std::string& output : part->outputs) parts_[output] = part;
      }
      log(logger_, offload.leaves_any() ? Severity::Warning : Severity::Info, offload.finish());
      for (const std::vector<int>& nodes : offload.parts()) claim_all(nodes);
    } catch (const std::exception&) {
      // ONNX Runtime answers an error here by running all on its CPU, but stops at one in
      // compiling.
      failure_ = std::current_exception();
      const auto is_free = [](const OnnxGraph::Node& node) { return node.obstacle.empty(); };
      const auto first =
          static_cast<int>(std::ranges::find_if(graph.nodes, is_free) - graph.nodes.begin());
      if (first == std::ssize(graph.nodes)) throw;
      claim_all({&first, 1});
    }
  }

  void make_kernels(std::span<const Node*> fused, ComputeInfo** infos) {
    if (failure_) std::rethrow_exception(failure_);
    std::vector<std::unique_ptr<Kernel>> kernels;
    for (const Node* node : fused)
      kernels.push_back(
          std::make_unique<Kernel>(parts_.at(kValueName(outputs_of(node).at(0))), node));
    for (std::unique_ptr<Kernel>& kernel : kernels) *infos++ = kernel.release();
  }

  const Logger* logger_;
  hosts::Settings settings_;
  /// The partitions, keyed by their outputs.
  std::map<std::string, std::shared_ptr<hosts::Part>> parts_;
  std::exception_ptr failure_;
};

Status* list_devices(Factory* factory, const Device* const* devices, size_t count, EpDevice** made,
                     size_t room, size_t* made_count) {
  *made_count = 0;
  return guarded([&] {
    // The simulator runs on the CPU, and works on its memory.
    for (const Device* device : std::span(devices, count)) {
      if (kDeviceType(device) != kCpuDevice || room == 0 || *made_count > 0) continue;
      made[0] = create_ep_device(factory, device);
      *made_count = 1;
    }
  });
}

Factory make_factory() {
  return {
      .name = [](const Factory*) { return kName; },
      .vendor = [](const Factory*) { return "Tensorglass"; },
      .devices = list_devices,
      .create =
          [](Factory*, const Device* const*, const Pairs* const*, size_t,
             const SessionOptions* options, const Logger* logger, Provider** provider) {
            return guarded([&] { *provider = new OurProvider(options, logger); });
          },
      .release = [](Factory*, Provider* provider) { delete static_cast<OurProvider*>(provider); },
      .vendor_id = [](const Factory*) { return 0U; },
      .plugin_version = [](const Factory*) { return tg_version(); },
      .create_allocator = [](Factory*, const void*, const Pairs*, void** allocator) -> Status* {
        *allocator = nullptr;
        return nullptr;
      },
      .release_allocator = [](Factory*, void*) {},
      .create_data_transfer = [](Factory*, void** transfer) -> Status* {
        *transfer = nullptr;
        return nullptr;
      },
      .is_stream_aware = [](const Factory*) { return false; }};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime's names
extern "C" TG_EXPORT Status* CreateEpFactories(const char*, const ApiBase* base, const Logger*,
                                               Factory** factories, size_t room, size_t* count) {
  const Table wanted = base->api(kVersion);
  table = wanted ? wanted : base->api(1);
  if (!wanted)
    return kCreateStatus(kFail, "the Tensorglass plugin needs ONNX Runtime 1.23 or later");
  if (room == 0) return kCreateStatus(kInvalidArgument, "there is no room for a factory");
  return guarded([&] {
    factories[0] = new Factory(make_factory());
    *count = 1;
  });
}

extern "C" TG_EXPORT Status* ReleaseEpFactory(Factory* factory) {
  delete factory;
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tensorglass::ort
