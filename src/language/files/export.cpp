#include "base/input_files.hpp"
#include "formats/model.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/slice.hpp"
#include "graph/state.hpp"
#include "language/files/json_file.hpp"
#include "passes/simplify.hpp"

namespace tg::language {
namespace {

/// An export's ONNX model, which is read again for each count of tokens. Its weights are shared.
class Export {
 public:
  Export(const std::string& folder, const Json& decoder)
      : path_(path_in(folder, decoder.at("filename"))),
        tokens_(decoder.at("inputs").at("input_ids")),
        mask_(decoder.at("inputs").at("attention_mask")),
        logits_(decoder.at("outputs").at("logits")) {
    const Shape empty{1,
                      integer_of(decoder.at("num_key_value_heads"), "count of heads", 1, INT32_MAX),
                      0, integer_of(decoder.at("head_size"), "head_size", 1, INT32_MAX)};
    const int64_t layers =
        integer_of(decoder.at("num_hidden_layers"), "count of layers", 1, kMaxLayers);
    for (const char* kind : {"past_key_names", "past_value_names"}) {
      const std::string pattern = decoder.at("inputs").at(kind);
      const size_t at = pattern.find("%d");
      for (int64_t layer = 0; at != std::string::npos && layer < layers; ++layer)
        pasts_[std::string(pattern).replace(at, 2, std::to_string(layer))] = empty;
    }
  }

  Graph operator()(const Span& span) const {
    TG_ASSERT(span.batch == 1 && !span.layer);
    const InputFiles::Scope reading(*files_);
    ReadOptions options{.shapes = pasts_,
                        .outputs = {logits_},
                        .file = map_file(path_),
                        .is_for_host = true,
                        .cached_positions = span.positions};
    options.shapes[tokens_] = {1, span.tokens};
    options.shapes[mask_] = {1, 1};
    Graph graph = read_model(path_, options.file->bytes(), options);
    in_context([&] { return printable(path_); },
               [&] {
                 replace_inputs(graph, span.tokens);
                 if (span.result == Span::Result::LastLogits) keep_last_logits(graph);
                 verify(graph);
                 passes::simplify(graph);
               });
    return graph;
  }

 private:
  /// Gives the graph the inputs that graph_of() describes. The model only counts its mask's ones,
  /// so one number stands for them all.
  void replace_inputs(Graph& graph, int64_t count) const {
    const Uses uses(graph);
    const std::vector<ValueId> theirs = std::exchange(graph.inputs, {});
    std::vector<Node> nodes = std::exchange(graph.nodes, {});
    const ValueId tokens = graph.add_input("tokens", {DType::I32, {1, count}});
    const ValueId position = graph.add_input("position", {DType::I32, {1}});
    const ValueId added =
        graph.add_constant("count", Tensor::from_ints({DType::I32, {1, 1}}, {&count, 1}));
    ops::Binary add;
    add.kind = ops::Binary::Kind::Add;
    const ValueId length = graph.add_node(add, {position, added}, "length");
    const auto is_sum = [&](int reader) {
      const auto* reduce = nodes[reader].as<ops::Reduce>();
      return reduce && reduce->kind == ops::Reduce::Kind::Sum;
    };
    for (const ValueId id : theirs) {
      const std::string name = graph.values[id].name;
      if (uses.readers[id].empty()) continue;
      if (name != tokens_ && (name != mask_ || !std::ranges::all_of(uses.readers[id], is_sum)))
        unsupported(
            "it reads input {} elsewhere than in GroupQueryAttention; export it for the CPU",
            quote(name));
      graph.nodes.push_back(
          {std::make_shared<ops::Cast>(), {name == tokens_ ? tokens : length}, {id}, {name}});
    }
    graph.nodes.insert(graph.nodes.end(), nodes.begin(), nodes.end());
    const TensorType& logits = graph.type(graph.outputs.at(0));
    if (!has_state(graph) || graph.outputs.size() != 1 || logits.dtype != DType::F32 ||
        logits.rank() != 3 || logits.shape[0] != 1 || logits.shape[1] != count ||
        logits.shape[2] == 0)
      unsupported("it must have GroupQueryAttention, and give float32 logits for each token");
  }

  /// Where the model ends in a product with weights, only the last token is multiplied.
  static void keep_last_logits(Graph& graph) {
    const Node head = graph.nodes.back();
    const bool is_product = head.outputs == graph.outputs && head.inputs.size() > 1 &&
                            (head.traits().takes_blocks || head.traits().has_weights) &&
                            graph.type(head.inputs[0]).rank() == 3;
    const ValueId all = is_product ? head.inputs[0] : graph.outputs[0];
    const Shape shape = graph.type(all).shape;
    ops::Slice last;
    last.start = {0, shape[1] - 1, 0};
    last.size = {1, 1, shape[2]};
    last.step = {1, 1, 1};
    graph.outputs = {graph.add_node(last, {all}, head.layer())};
    if (!is_product) return;
    std::vector<ValueId> operands = head.inputs;
    operands[0] = graph.outputs[0];
    graph.outputs = {graph.add_node(head.op, operands, head.layer())};
  }

  std::string path_, tokens_, mask_, logits_;
  std::map<std::string, Shape> pasts_;
  std::shared_ptr<InputFiles> files_ = std::make_shared<InputFiles>(InputFiles::Mode::Keep);
};

}  // namespace

Model read_export(const std::string& folder) {
  Model model{read_text_setup(folder)};
  read_json_file(folder, kExportConfig, [&](const Json& config) {
    model.most_positions =
        integer_of(config.at("model").at("context_length"), "context_length", 1, kMaxPositions);
    model.runner = [graphs = Export(folder, config.at("model").at("decoder"))](int64_t positions,
                                                                               ThreadPool& pool) {
      return std::make_unique<HostRunner>(graphs, positions, pool);
    };
  });
  return model;
}

}  // namespace tg::language
