// The external delegate. docs/guides/hosts.md is the guide.
#include <algorithm>
#include <cstdio>

#include "common/offload.hpp"
#include "litert/graph.hpp"
#include "tensorglass/export.h"

namespace tensorglass::litert {
namespace {

constexpr int32_t kDelegateCode = 51;

/// LiteRT has no log for delegates, and its own delegates also write to standard error.
void log(const std::string& text) { std::fprintf(stderr, "INFO: %s\n", text.c_str()); }

/// Nothing that `body` throws reaches LiteRT.
template <class Body>
Status guarded(Context* context, const Body& body) noexcept {
  try {
    body();
    return Status::Ok;
  } catch (const std::exception& error) {
    context->report_error(context, "Tensorglass: %s", error.what());
    return Status::Error;
  }
}

/// One node that stands for a part.
class Kernel {
 public:
  explicit Kernel(std::shared_ptr<hosts::Part> part) : part_(std::move(part)) { part_->open(); }

  void prepare(Context& context, Node& node) {
    // An NPU call's scratch tensors get no memory from LiteRT, which then refuses to run their
    // reader.
    for (int& id : node.inputs->items()) {
      if (std::ranges::count(part_->ports.inputs, id) == 0) id = kLeftOut;
    }
    shapes_.clear();
    for (const int id : part_->ports.inputs) {
      const std::span<int> shape = context.tensors[id].shape->items();
      shapes_.emplace_back(shape.begin(), shape.end());
    }
    const std::shared_ptr<const Signature> signature = part_->prepare(shapes_);
    for (size_t i = 0; i < signature->outputs.size(); ++i) {
      if (context.resize(&context, &context.tensors[part_->ports.outputs[i]],
                         new_ints(signature->outputs[i].shape)) != Status::Ok)
        throw Error(ErrorKind::Fault, "LiteRT cannot resize an output");
    }
    inputs_.resize(shapes_.size());
    outputs_.resize(signature->outputs.size());
  }

  void invoke(const Context& context) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Tensor& tensor = context.tensors[part_->ports.inputs[i]];
      inputs_[i] = {tensor.data, tensor.bytes, shapes_[i]};
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor& tensor = context.tensors[part_->ports.outputs[i]];
      outputs_[i] = {tensor.data, tensor.bytes};
    }
    part_->run(inputs_, outputs_);
  }

 private:
  std::shared_ptr<hosts::Part> part_;
  hosts::Shapes shapes_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
};

/// The delegate being applied to one graph. LiteRT makes the kernels from within replace_nodes(),
/// on the same thread.
class Application {
 public:
  Application(Context& context, const hosts::Settings& settings)
      : context_(context), graph_(context), offload_(graph_, settings) {
    for (const TfliteGraph::Original& original : graph_.originals)
      indices_.emplace(original.number, indices_.size());
  }

  void replace_nodes(Delegate* delegate) {
    std::vector<int> numbers;
    for (const std::vector<int>& part : offload_.parts()) {
      for (const int index : part) numbers.push_back(graph_.originals[index].number);
    }
    const std::unique_ptr<Ints, decltype(&std::free)> nodes(new_ints(numbers), std::free);
    current = this;
    const Status status = context_.replace_nodes(&context_, registration(), nodes.get(), delegate);
    current = nullptr;
    if (failure_) std::rethrow_exception(failure_);
    if (status != Status::Ok) throw Error(ErrorKind::Fault, "LiteRT did not replace the nodes");
    log(offload_.finish());
  }

 private:
  static Kernel& kernel_of(const Node* node) {
    if (!node->user_data)
      throw Error(ErrorKind::Fault, "a part of the model could not be compiled");
    return *static_cast<Kernel*>(node->user_data);
  }

  static Registration registration() {
    return {.init = [](Context*, const char* parameters, size_t) -> void* {
              return current
                         ? current->make_kernel(*reinterpret_cast<const Parameters*>(parameters))
                         : nullptr;
            },
            .free = [](Context*, void* kernel) { delete static_cast<Kernel*>(kernel); },
            .prepare =
                [](Context* context, Node* node) {
                  return guarded(context, [&] { kernel_of(node).prepare(*context, *node); });
                },
            .invoke =
                [](Context* context, Node* node) {
                  return guarded(context, [&] { kernel_of(node).invoke(*context); });
                },
            .code = kDelegateCode,
            .custom_name = "TensorglassDelegate",
            .version = 1};
  }

  Kernel* make_kernel(const Parameters& parameters) noexcept {
    try {
      std::vector<int> nodes;
      for (const int number : parameters.nodes->items()) nodes.push_back(indices_.at(number));
      std::ranges::sort(nodes);
      for (const int index : nodes) {
        for (const int id : graph_.nodes[index].outputs) {
          graph_.values[id].is_output = std::ranges::count(parameters.outputs->items(), id) > 0;
          // Each part has an arena of its own.
          if (writers_.try_emplace(id, nodes[0]).first->second != nodes[0])
            throw Error(ErrorKind::Unsupported,
                        "NPU calls with CPU operators between them write parts of one tensor; "
                        "`tensorglass run` takes such a model");
        }
      }
      return new Kernel(offload_.cut(nodes));
    } catch (const std::exception&) {
      if (!failure_) failure_ = std::current_exception();
      return nullptr;
    }
  }

  static inline thread_local Application* current = nullptr;

  Context& context_;
  TfliteGraph graph_;
  hosts::Offload offload_;
  std::map<int, int> indices_;  ///< Maps LiteRT's node numbers to indices into our nodes.
  /// Maps each tensor to the first node of the partition that writes it.
  std::map<int, int> writers_;
  std::exception_ptr failure_;
};

bool is_first_subgraph(Context& context) {
  Context* first = nullptr;
  if (context.acquire_subgraph(&context, 0, &first) != Status::Ok) return false;
  if (first != &context) context.release_subgraph(&context, 0);
  return first == &context;
}

Status apply(Context* context, Delegate* delegate) {
  return guarded(context, [&] {
    if (is_first_subgraph(*context))
      Application(*context, *static_cast<hosts::Settings*>(delegate->data)).replace_nodes(delegate);
  });
}

}  // namespace

extern "C" TG_EXPORT Delegate* tflite_plugin_create_delegate(const char* const* keys,
                                                             const char* const* values,
                                                             size_t count,
                                                             void (*report_error)(const char*)) {
  try {
    std::vector<std::pair<std::string, std::string>> given;
    for (size_t i = 0; i < count; ++i) {
      if (!keys || !values || !keys[i] || !values[i])
        throw Error(ErrorKind::BadInput, "an option is null");
      given.emplace_back(keys[i], values[i]);
    }
    auto settings = std::make_unique<hosts::Settings>(given);
    settings->options.note = [](const std::string& text) { log("Tensorglass: " + text); };
    return new Delegate{
        .data = settings.release(), .prepare = apply, .flags = Delegate::kAllowsDynamicTensors};
  } catch (const std::exception& error) {
    if (report_error) report_error(error.what());
    return nullptr;
  }
}

extern "C" TG_EXPORT void tflite_plugin_destroy_delegate(Delegate* delegate) {
  if (delegate) delete static_cast<hosts::Settings*>(delegate->data);
  delete delegate;
}

}  // namespace tensorglass::litert
