#include <algorithm>
#include <deque>
#include <unordered_map>

#include "base/scanner.hpp"
#include "base/text.hpp"
#include "graph/text.hpp"

namespace tg {
namespace {

/// Sets one named attribute from the text that follows its `=`.
class FieldSetter final : public FieldVisitor {
 public:
  static void set(Op& op, std::string_view name, Scanner& scanner, std::deque<Subgraph>& graphs) {
    FieldSetter setter(name, scanner, graphs);
    op.fields(setter);
    if (!setter.found_) bad_input("{} has no attribute {}", op.name(), quote(name));
  }

 private:
  FieldSetter(std::string_view name, Scanner& scanner, std::deque<Subgraph>& graphs)
      : name_(name), scanner_(scanner), graphs_(graphs) {}

  bool is_wanted(std::string_view name) {
    found_ |= name == name_;
    return name == name_;
  }

  void field(std::string_view name, bool& value) override {
    static constexpr const char* kNames[] = {"false", "true"};
    FieldVisitor::field(name, value, kNames);
  }
  void field(std::string_view name, int64_t& value) override {
    if (is_wanted(name)) value = scanner_.integer();
  }
  void field(std::string_view name, float& value) override {
    if (is_wanted(name)) value = scanner_.float32();
  }
  void field(std::string_view name, Shape& value) override {
    if (is_wanted(name)) value = scanner_.integers();
  }
  void field(std::string_view name, std::string& value) override {
    if (is_wanted(name)) value = scanner_.string();
  }
  void field(std::string_view name, Subgraph& value) override {
    if (!is_wanted(name)) return;
    scanner_.expect("graph");
    if (graphs_.empty()) bad_input("no graph comes before this node for its attribute {}", name);
    value = std::move(graphs_.front());
    graphs_.pop_front();
  }
  void choice(std::string_view name, int& index, std::span<const char* const> names) override {
    if (!is_wanted(name)) return;
    const std::string_view word = scanner_.word();
    index = static_cast<int>(std::find(names.begin(), names.end(), word) - names.begin());
    if (index == std::ssize(names)) bad_input("{} cannot be {}", name, quote(word));
  }

  std::string_view name_;
  Scanner& scanner_;
  std::deque<Subgraph>& graphs_;
  bool found_ = false;
};

int32_t narrow(int64_t value) {
  if (value < INT32_MIN || value > INT32_MAX) bad_input("{} is out of range", value);
  return static_cast<int32_t>(value);
}

bool accept_key(Scanner& scanner, std::string_view key) {
  if (!scanner.accept(key)) return false;
  scanner.expect("=");
  return true;
}

/// What the parsers of a graph and its sub-graphs share.
class Storage {
 public:
  explicit Storage(const FindBlob& find_blob) : find_blob_(find_blob) {}

  std::shared_ptr<TensorBytes> contents(int64_t number, const TensorType& type) const {
    std::shared_ptr<TensorBytes> blob = find(number);
    if (std::ssize(*blob) != type.bytes())
      bad_input("blob {} has {} bytes, but {} takes {}", number, blob->size(), describe(type),
                type.bytes());
    return blob;
  }

  std::vector<float> scales(int64_t number) {
    const std::shared_ptr<TensorBytes> blob = find(number);
    if (++uses_of_scales_[number] > kMostUsesOfScales)
      bad_input("blob {} holds the scales of more than {} tensors", number, kMostUsesOfScales);
    const TensorType type{DType::F32, {std::ssize(*blob) / byte_width(DType::F32)}};
    return Tensor{type, contents(number, type)}.reals();
  }

 private:
  std::shared_ptr<TensorBytes> find(int64_t number) const {
    std::shared_ptr<TensorBytes> blob = find_blob_ ? find_blob_(number) : nullptr;
    if (!blob) bad_input("there is no blob {}", number);
    return blob;
  }

  const FindBlob& find_blob_;
  std::unordered_map<int64_t, int> uses_of_scales_;
};

void parse_exact_scales(Scanner& scanner, Quantisation& quant) {
  const Shape pairs = scanner.integers();
  if (pairs.empty() || pairs.size() % 2 != 0) bad_input("exact scales come in pairs");
  for (size_t i = 0; i < pairs.size(); i += 2)
    quant.exact.push_back(checked_scale(pairs[i], pairs[i + 1]));
  if (!accept_key(scanner, "rounding")) scanner.fail("'rounding'");
  if (scanner.accept("half_up")) {
    quant.exact_rounding = Rounding::HalfUp;
  } else {
    scanner.expect("double");
  }
}

BlockFormat parse_blocks(Scanner& scanner) {
  const auto* element = std::ranges::find(kBlockElements, scanner.word());
  if (element == std::end(kBlockElements)) scanner.fail("the type of a block's elements");
  if (!accept_key(scanner, "group")) scanner.fail("'group'");
  return {static_cast<BlockFormat::Element>(element - kBlockElements), scanner.integer(),
          scanner.accept("wide_scales"), scanner.accept("offsets")};
}

TensorType parse_type(Scanner& scanner, Storage& storage) {
  const std::string_view name = scanner.word();
  const std::optional<DType> dtype = dtype_from_name(name);
  if (!dtype) bad_input("{} is no element type", quote(name));
  TensorType type{*dtype, scanner.integers()};
  if (accept_key(scanner, "scale")) {
    Quantisation& quant = type.quant.emplace();
    if (scanner.accept("blob")) {
      quant.scales = storage.scales(scanner.integer());
    } else {
      scanner.list("[", "]", [&] { quant.scales.push_back(scanner.float32()); });
    }
    if (!accept_key(scanner, "zero_point")) scanner.fail("'zero_point'");
    if (scanner.peek('[')) {
      for (const int64_t value : scanner.integers()) quant.zero_points.push_back(narrow(value));
    } else {
      quant.zero_points.assign(quant.scales.size(), narrow(scanner.integer()));
    }
    if (accept_key(scanner, "axis")) quant.axis = narrow(scanner.integer());
    if (accept_key(scanner, "exact")) parse_exact_scales(scanner, quant);
  }
  if (accept_key(scanner, "blocks")) type.blocks = parse_blocks(scanner);
  verify(type);
  return type;
}

/// Reads the statements of one graph.
class Parser {
 public:
  explicit Parser(Storage& storage) : storage_(storage) {}

  void statement(Scanner& scanner) {
    if (scanner.accept("input")) {
      Value& value = graph_.values[graph_.inputs.emplace_back(declaration(scanner))];
      if (scanner.accept("=")) value.required = contents(scanner, value.type);
    } else if (scanner.accept("output")) {
      graph_.outputs.push_back(use(scanner));
    } else if (scanner.accept("const")) {
      Value& value = graph_.values[declaration(scanner)];
      scanner.expect("=");
      value.data = contents(scanner, value.type);
    } else {
      node(scanner);
    }
  }

  void add_inner(Graph graph) { inner_.push_back(std::make_shared<Graph>(std::move(graph))); }

  Graph finish() {
    if (!inner_.empty()) bad_input("no node takes one of the inner graphs");
    return std::move(graph_);
  }

 private:
  ValueId declaration(Scanner& scanner) {
    scanner.expect("%");
    const std::string label(scanner.word());
    std::string name = scanner.peek('"') ? scanner.string() : label;
    scanner.expect(":");
    const ValueId id = graph_.add_value(std::move(name), parse_type(scanner, storage_));
    if (accept_key(scanner, "arena")) graph_.values[id].arena_offset = scanner.integer();
    if (!ids_.emplace(label, id).second) bad_input("%{} is declared twice", label);
    return id;
  }

  ValueId use(Scanner& scanner) {
    scanner.expect("%");
    const std::string label(scanner.word());
    const auto found = ids_.find(label);
    if (found == ids_.end()) bad_input("%{} is not declared", label);
    return found->second;
  }

  std::shared_ptr<TensorBytes> contents(Scanner& scanner, const TensorType& type) {
    return scanner.accept("blob") ? storage_.contents(scanner.integer(), type)
                                  : listed_contents(scanner, type);
  }

  static std::shared_ptr<TensorBytes> listed_contents(Scanner& scanner, const TensorType& type) {
    if (type.blocks) scanner.fail("'blob'");
    std::vector<double> floats;
    std::vector<int64_t> ints;
    scanner.list("[", "]", [&] {
      is_float(type.dtype) ? floats.push_back(scanner.float64())
                           : ints.push_back(scanner.integer());
    });
    if (std::ssize(floats) + std::ssize(ints) != type.elements()) {
      bad_input("{} takes {} elements", describe(type), type.elements());
    }
    const Tensor tensor = Tensor::zeros(type);
    is_float(type.dtype) ? tensor.set_doubles(floats) : tensor.set_ints(ints);
    return tensor.storage;
  }

  void node(Scanner& scanner) {
    Node node;
    if (!scanner.peek('=')) {
      do node.outputs.push_back(declaration(scanner));
      while (scanner.accept(","));
      node.sources = {graph_.values[node.outputs[0]].name};
    }
    scanner.expect("=");
    const std::string_view name = scanner.word();
    std::unique_ptr<Op> op = make_op(name);
    if (!op) bad_input("{} is no operator", quote(name));
    scanner.list("(", ")", [&] { node.inputs.push_back(use(scanner)); });
    while (!scanner.at_end()) {
      if (scanner.accept("from")) {
        node.sources.clear();
        while (!scanner.at_end()) node.sources.push_back(scanner.string());
      } else {
        const std::string_view attribute = scanner.word();
        scanner.expect("=");
        FieldSetter::set(*op, attribute, scanner, inner_);
      }
    }
    node.op = std::move(op);
    graph_.nodes.push_back(std::move(node));
  }

  Storage& storage_;
  /// The subgraphs that the next node will take.
  std::deque<Subgraph> inner_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
};

}  // namespace

Graph parse_graph(std::string_view text, const FindBlob& find_blob) {
  Storage storage(find_blob);
  std::deque<Parser> open;
  open.emplace_back(storage);
  for_each_statement(text, [&](Scanner& scanner) {
    if (scanner.accept("{")) {
      if (open.size() > kMaxNesting) bad_input("graphs nest past the limit of {}", kMaxNesting);
      open.emplace_back(storage);
    } else if (open.size() > 1 && scanner.accept("}")) {
      open[open.size() - 2].add_inner(open.back().finish());
      open.pop_back();
    } else {
      open.back().statement(scanner);
    }
  });
  if (open.size() > 1) bad_input("an inner graph does not end");
  Graph graph = open.back().finish();
  verify(graph);
  return graph;
}

}  // namespace tg
