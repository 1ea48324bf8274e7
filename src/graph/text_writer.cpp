#include <algorithm>
#include <unordered_set>

#include "base/scanner.hpp"
#include "base/text.hpp"
#include "graph/ops/custom.hpp"
#include "graph/text.hpp"

namespace tg {
namespace {

constexpr int64_t kMostElementsShown = 16;
constexpr std::string_view kKind = "kind=";

template <class Numbers>
std::string numbers_text(const Numbers& numbers) {
  std::vector<std::string> parts;
  for (const auto number : numbers) parts.push_back(fmt::format("{}", number));
  return fmt::format("[{}]", join(parts, ", "));
}

/// Lists an operator's attributes as "name=value".
class FieldLister final : public FieldVisitor {
 public:
  static std::vector<std::string> of(Op& op) {
    FieldLister lister;
    op.fields(lister);
    return std::move(lister.fields_);
  }

  static std::span<const char* const> kinds_of(Op& op) {
    FieldLister lister;
    op.fields(lister);
    return lister.kinds_;
  }

 private:
  void field(std::string_view name, bool& value) override { add(name, value); }
  void field(std::string_view name, int64_t& value) override { add(name, value); }
  void field(std::string_view name, float& value) override { add(name, value); }
  void field(std::string_view name, Shape& value) override { add(name, list_text(value)); }
  void field(std::string_view name, std::string& value) override {
    add(name, string_literal(value));
  }
  void field(std::string_view name, Subgraph& value) override { add(name, value ? "graph" : ""); }
  void choice(std::string_view name, int& index, std::span<const char* const> names) override {
    add(name, names[index]);
    if (name == "kind") kinds_ = names;
  }

  template <class T>
  void add(std::string_view name, const T& value) {
    fields_.push_back(fmt::format("{}={}", name, value));
  }

  std::vector<std::string> fields_;
  std::span<const char* const> kinds_;
};

std::string attributes_text(const Op& op) {
  const std::vector<std::string> fields = FieldLister::of(*op.clone());
  const std::vector<std::string> defaults = FieldLister::of(*make_op(op.name()));
  std::string text;
  for (size_t i = 0; i < fields.size(); ++i) {
    // An operator's kind is part of its name to a reader, default or not.
    if (fields[i] != defaults[i] || fields[i].starts_with(kKind)) text += " " + fields[i];
  }
  return text;
}

/// What the writers of a graph and its sub-graphs share.
struct WrittenStorage {
  Blobs& blobs;
  std::unordered_map<int64_t, int> uses_of_scales;
};

class Writer {
 public:
  Writer(const Graph& graph, WrittenStorage* storage)
      : graph_(graph), storage_(storage), labels_(graph.values.size()) {}

  std::string run() {
    for (const ValueId id : graph_.inputs) {
      const Value& value = graph_.values[id];
      text_ += "input " + declare(id);
      text_ +=
          value.required ? fmt::format(" = {}\n", contents({value.type, value.required})) : "\n";
    }
    for (const Node& node : graph_.nodes) write(node);
    for (const ValueId id : graph_.outputs) {
      const std::string label = use(id);
      text_ += fmt::format("output {}\n", label);
    }
    return std::move(text_);
  }

 private:
  void write(const Node& node) {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    for (const ValueId id : node.inputs) inputs.push_back(use(id));
    for (const ValueId id : node.outputs) outputs.push_back(declare(id));
    if (storage_ && node.as<ops::Custom>()) {
      unsupported(
          "{} is a callback, which a file cannot hold; supply the operator as an ONNX function "
          "instead",
          describe(node));
    }
    for (const Subgraph& inner : subgraphs(*node.op))
      text_ += "{\n" + Writer(*inner, storage_).run() + "}\n";
    text_ += fmt::format("{} = {}({}){}", join(outputs, ", "), node.op->name(), join(inputs, ", "),
                         attributes_text(*node.op));
    if (node.sources != default_sources(node)) {
      text_ += " from";
      for (const std::string& source : node.sources) text_ += " " + string_literal(source);
    }
    text_ += '\n';
  }

  std::vector<std::string> default_sources(const Node& node) const {
    if (node.outputs.empty()) return {};
    return {graph_.values[node.outputs[0]].name};
  }

  /// A value's label. A constant is declared on a line before its first use.
  std::string use(ValueId id) {
    if (labels_[id].empty()) {
      text_ += fmt::format("const {} = {}\n", declare(id), contents(graph_.values[id].constant()));
    }
    return labels_[id];
  }

  std::string declare(ValueId id) {
    const Value& value = graph_.values[id];
    const std::string& name = value.name;
    const bool name_is_label = !name.empty() && (name[0] < '0' || name[0] > '9') &&
                               std::all_of(name.begin(), name.end(), Scanner::is_word_character) &&
                               taken_.insert(name).second;
    labels_[id] = "%" + (name_is_label ? name : std::to_string(numbered_++));
    std::string text = labels_[id];
    if (!name_is_label) text += " " + string_literal(name);
    text += ": " + describe(value.type);
    if (const auto& quant = value.type.quant) {
      text += fmt::format(" scale={} zero_point={}", scales_text(quant->scales),
                          zero_points_text(quant->zero_points));
      if (quant->axis != 0) text += fmt::format(" axis={}", quant->axis);
      if (!quant->exact.empty()) text += exact_text(*quant);
    }
    if (const auto& blocks = value.type.blocks) {
      text +=
          fmt::format(" blocks={} group={}{}{}", kBlockElements[static_cast<int>(blocks->element)],
                      blocks->group, blocks->has_wide_scales ? " wide_scales" : "",
                      blocks->has_offsets ? " offsets" : "");
    }
    if (value.arena_offset) text += fmt::format(" arena={}", *value.arena_offset);
    return text;
  }

  std::string scales_text(const std::vector<float>& scales) {
    if (std::ssize(scales) <= kMostElementsShown) return numbers_text(scales);
    if (!storage_) return "...";
    const int64_t number =
        storage_->blobs.add(Tensor::from_floats({std::ssize(scales)}, scales).storage);
    return ++storage_->uses_of_scales[number] <= kMostUsesOfScales ? fmt::format("blob {}", number)
                                                                   : numbers_text(scales);
  }

  std::string exact_text(const Quantisation& quant) const {
    Shape pairs;
    for (const Scale scale : quant.exact)
      pairs.insert(pairs.end(), {scale.multiplier, scale.shift});
    return fmt::format(
        " exact={} rounding={}",
        storage_ || std::ssize(pairs) <= kMostElementsShown ? list_text(pairs) : "...",
        kRoundings[static_cast<int>(quant.exact_rounding)]);
  }

  std::string zero_points_text(const std::vector<int32_t>& points) const {
    if (std::ssize(points) <= kMostElementsShown) return numbers_text(points);
    if (!storage_) return "...";
    return std::ranges::count(points, points[0]) == std::ssize(points) ? std::to_string(points[0])
                                                                       : numbers_text(points);
  }

  std::string contents(const Tensor& tensor) {
    TG_ASSERT(tensor.storage != nullptr);
    if (storage_) return fmt::format("blob {}", storage_->blobs.add(tensor.storage));
    if (tensor.type.elements() > kMostElementsShown) return "...";
    if (tensor.type.dtype == DType::F64) return numbers_text(tensor.doubles());
    return is_float(tensor.type.dtype) ? numbers_text(tensor.reals()) : list_text(tensor.ints());
  }

  const Graph& graph_;
  WrittenStorage* storage_;
  std::vector<std::string> labels_;
  std::unordered_set<std::string> taken_;
  int numbered_ = 0;
  std::string text_;
};

}  // namespace

std::vector<std::string> short_names(const std::string& name) {
  const std::unique_ptr<Op> op = make_op(name);
  if (!op) return {};
  std::vector<std::string> names{name};
  for (const char* kind : FieldLister::kinds_of(*op)) names.push_back(name + " " + kind);
  return names;
}

bool same_operator(const Op& one, const Op& other) {
  return one.name() == other.name() &&
         FieldLister::of(*one.clone()) == FieldLister::of(*other.clone());
}

std::string to_text(const Op& op) {
  return fmt::format("{} {}", op.name(), join(FieldLister::of(*op.clone()), " "));
}

std::string short_name(const Op& op) {
  for (const std::string& field : FieldLister::of(*op.clone())) {
    if (field.starts_with(kKind))
      return fmt::format("{} {}", op.name(), field.substr(kKind.size()));
  }
  return std::string(op.name());
}

std::string to_text(const Graph& graph) { return Writer(graph, nullptr).run(); }

int64_t Blobs::add(const std::shared_ptr<TensorBytes>& contents) {
  const auto [known, is_new] = numbers_.try_emplace(as_text(*contents), all_.size());
  if (is_new) all_.push_back(contents);
  return known->second;
}

std::string to_text(const Graph& graph, Blobs& blobs) {
  WrittenStorage storage{blobs};
  return Writer(graph, &storage).run();
}

}  // namespace tg
