#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/graph.hpp"

namespace tg {
namespace {

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph), defined_(graph.values.size()) {}

  void run() {
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      const Value& value = graph_.values[id];
      in_context([&] { return "tensor " + quote(value.name); }, [&] { check_value(value); });
      defined_[id] = value.is_constant();
    }
    for (const ValueId id : graph_.inputs) define(id);
    for (const Node& node : graph_.nodes) {
      TG_ASSERT(node.op != nullptr);
      in_context([&] { return describe(node); }, [&] { check_node(node); });
    }
    in_context([] { return "the model's outputs"; },
               [&] {
                 for (const ValueId id : graph_.outputs) read(id, false);
               });
  }

 private:
  static void check_value(const Value& value) {
    verify(value.type);
    if (value.is_constant() && std::ssize(*value.data) != value.type.bytes()) {
      bad_input("holds {} bytes, but {} takes {}", value.data->size(), describe(value.type),
                value.type.bytes());
    }
    if (value.type.blocks && !value.is_constant()) bad_input("only constants are stored in blocks");
    TG_ASSERT(!value.required || std::ssize(*value.required) == value.type.bytes());
    if (value.arena_offset && (*value.arena_offset < 0 || *value.arena_offset > kMaxTensorBytes)) {
      bad_input("lies at arena offset {}", *value.arena_offset);
    }
  }

  void check_node(const Node& node) {
    for (size_t i = 0; i < node.inputs.size(); ++i)
      read(node.inputs[i], i == 1 && node.traits().takes_blocks);
    for (const ValueId id : node.outputs) define(id);
    node.op->verify(graph_.types(node.inputs), graph_.types(node.outputs));
  }

  const Value& value(ValueId id) const {
    if (id < 0 || id >= std::ssize(graph_.values)) bad_input("tensor {} does not exist", id);
    return graph_.values[id];
  }

  void read(ValueId id, bool takes_blocks) const {
    const std::string& name = value(id).name;
    if (value(id).type.blocks.has_value() != takes_blocks)
      bad_input("tensor {} must {}be stored in blocks", quote(name), takes_blocks ? "" : "not ");
    if (!defined_[id]) bad_input("tensor {} is read before anything writes it", quote(name));
  }

  void define(ValueId id) {
    const std::string& name = value(id).name;
    if (defined_[id]) bad_input("tensor {} is defined twice", quote(name));
    defined_[id] = true;
  }

  const Graph& graph_;
  std::vector<bool> defined_;
};

}  // namespace

void verify(const Graph& graph) { Verifier(graph).run(); }

}  // namespace tg
