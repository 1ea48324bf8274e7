#include "runtime/bundle.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>
#include <utility>

#include "base/file.hpp"
#include "base/scanner.hpp"
#include "base/text.hpp"
#include "graph/ops/convert.hpp"
#include "graph/origin.hpp"
#include "graph/text.hpp"
#include "runtime/sections.hpp"

namespace tg {
namespace {

/// Constants that the model stores quantised become Converts of those numbers again. So the file
/// stays small, and the CPU computes it just as it does the model.
Graph with_origins(Graph graph) {
  if (has_npu_calls(graph)) return graph;
  std::vector<Node> converts;
  for (ValueId id = 0, end = static_cast<ValueId>(graph.values.size()); id < end; ++id) {
    const std::optional<Tensor> origin = std::exchange(graph.values[id].origin, std::nullopt);
    if (!origin) continue;
    graph.values[id].data.reset();
    const std::string name = graph.values[id].name;
    converts.push_back(
        {std::make_shared<ops::Convert>(), {graph.add_constant(name, *origin)}, {id}, {name}});
  }
  graph.nodes.insert(graph.nodes.begin(), converts.begin(), converts.end());
  return graph;
}

/// Undoes with_origins(). One blob is widened only a few times, so that memory follows the file.
void fold_origins(Graph& graph) {
  constexpr int kMostFolds = 8;
  if (has_npu_calls(graph)) return;
  std::unordered_map<const TensorBytes*, int> folds;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.as<ops::Convert>() && graph.values[node.inputs[0]].is_constant()) {
      const Value& stored = graph.values[node.inputs[0]];
      Value& real = graph.values[node.outputs[0]];
      if (stored.type.quant && is_float(real.type.dtype) && !real.arena_offset &&
          !node.op->obstacle({&stored.type, 1}, {&real.type, 1}) &&
          ++folds[stored.data.get()] <= kMostFolds) {
        real.data = evaluate(graph, node, std::vector{stored.constant()})[0].storage;
        real.origin = folded_origin(*node.op, stored, real.type);
        continue;
      }
    }
    graph.nodes.push_back(std::move(node));
  }
}

std::vector<std::string> names_of(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::string> names;
  for (const ValueId id : ids) names.push_back(graph.values[id].name);
  return names;
}

std::vector<Shape> shapes_of(const Graph& graph) {
  std::vector<Shape> shapes;
  for (const ValueId id : graph.inputs) shapes.push_back(graph.type(id).shape);
  return shapes;
}

void require_same_signature(const Variant& variant) {
  const Graph& main = variant.plans[0].graph;
  for (const Plan& plan : variant.plans) {
    const Graph& own = plan.graph;
    if (own.types(own.inputs) != main.types(main.inputs) ||
        own.types(own.outputs) != main.types(main.outputs))
      bad_input("plan {} has other inputs or outputs than the main plan", quote(plan.name));
  }
}

/// Takes the next `size` bytes. Parts cannot overlap, so a small file cannot ask for much memory.
ByteSpan take(ByteSpan& rest, uint64_t size, std::string_view what) {
  if (size > rest.size()) bad_input("{} of {} bytes lies outside its section", what, size);
  return std::exchange(rest, rest.subspan(size)).first(size);
}

std::string plan_line(const Plan& plan, size_t graph_bytes) {
  return fmt::format("plan {} {}{}{}{}\n", string_literal(plan.name), graph_bytes,
                     plan.is_exact ? " exact" : "", plan.stands_in_for_npu ? " stand_in" : "",
                     plan.sqnr_db ? fmt::format(" sqnr={}", *plan.sqnr_db) : "");
}

}  // namespace

class Bundle::Contents {
 public:
  struct Entry {
    std::vector<Shape> shapes;
    /// Plans that come from a file have no graphs. Their text is in `texts`.
    std::vector<Plan> plans;
    std::vector<ByteSpan> texts;
  };

  explicit Contents(std::vector<Variant> variants) {
    TG_ASSERT(!variants.empty());
    for (Variant& variant : variants) {
      TG_ASSERT(!variant.plans.empty());
      require_same_signature(variant);
      const Graph& main = variant.plans[0].graph;
      if (entries.empty()) input_names = names_of(main, main.inputs);
      if (input_names != names_of(main, main.inputs)) bad_input("its shapes have different inputs");
      entries.push_back({shapes_of(main), std::move(variant.plans)});
    }
    check_entries();
  }

  /// `owner` keeps `file` alive.
  Contents(ByteSpan file, std::shared_ptr<const void> owner, std::string path = {},
           const MappedFile* mapped = nullptr)
      : file_(file), owner_(std::move(owner)), path_(std::move(path)), mapped_(mapped) {
    naming_file([&] {
      check_sections(file);
      in_context([] { return "the package's index"; }, [&] { read_index(); });
      read_blob_sizes();
    });
    release_pages();
  }

  Target read_target() const {
    return naming_file([&] {
      const std::string name(as_text(find_section(file_, "target.name")));
      const std::string_view text = as_text(find_section(file_, "target"));
      return in_context([] { return "its target"; }, [&] { return parse_target(name, text); });
    });
  }

  Plan plan(size_t variant, size_t index) const {
    const Entry& entry = entries.at(variant);
    Plan plan = entry.plans.at(index);
    if (entry.texts.empty()) return plan;
    naming_file([&] {
      in_context(
          [&] { return "plan " + quote(plan.name); },
          [&] {
            Graph& graph = plan.graph = parse_graph(as_text(entry.texts[index]),
                                                    [&](int64_t number) { return blob(number); });
            if (shapes_of(graph) != entry.shapes || names_of(graph, graph.inputs) != input_names)
              bad_input("its inputs are not those in the package's index");
            fold_origins(graph);
          });
    });
    release_pages();
    return plan;
  }

  template <class Body>
  std::invoke_result_t<Body> naming_file(const Body& body) const {
    return path_.empty() ? body() : in_context([&] { return printable(path_); }, body);
  }

  std::string stamp;
  std::vector<std::string> input_names;
  std::vector<Entry> entries;

 private:
  void read_index() {
    ByteSpan graphs = find_section(file_, "graphs");
    for_each_statement(as_text(find_section(file_, "index")), [&](Scanner& scanner) {
      if (scanner.accept("stamp")) {
        stamp = scanner.string();
      } else if (scanner.accept("input")) {
        input_names.push_back(scanner.string());
      } else if (scanner.accept("shapes")) {
        Entry& entry = entries.emplace_back();
        while (!scanner.at_end())
          verify(TensorType{DType::U8, entry.shapes.emplace_back(scanner.integers())});
      } else {
        if (entries.empty()) scanner.fail("'shapes'");
        read_plan(scanner, graphs);
      }
    });
    check_entries();
  }

  void read_plan(Scanner& scanner, ByteSpan& graphs) {
    scanner.expect("plan");
    Plan& plan = entries.back().plans.emplace_back();
    plan.name = scanner.string();
    entries.back().texts.push_back(take(graphs, scanner.integer(), "a graph"));
    plan.is_exact = scanner.accept("exact");
    plan.stands_in_for_npu = scanner.accept("stand_in");
    if (!scanner.accept("sqnr")) return;
    scanner.expect("=");
    plan.sqnr_db = scanner.float64();
    if (std::isnan(*plan.sqnr_db)) bad_input("an SQNR is not a number");
  }

  void check_entries() const {
    if (entries.empty()) bad_input("it lists no shapes");
    for (const Entry& entry : entries) {
      if (entry.shapes.size() != input_names.size() ||
          !std::ranges::equal(entry.shapes, entries[0].shapes, {}, &Shape::size, &Shape::size))
        bad_input("its sets of shapes differ in their number of inputs, or in ranks");
      if (entry.plans.empty()) bad_input("a set of shapes has no plan");
      std::set<std::string_view> names;
      for (const Plan& plan : entry.plans) {
        if (!names.insert(plan.name).second) bad_input("two plans are named {}", quote(plan.name));
      }
    }
  }

  void read_blob_sizes() {
    ByteSpan rest = find_section(file_, "blobs");
    for (ByteSpan sizes = find_section(file_, "blob.sizes"); !sizes.empty();) {
      const auto size = load<uint64_t>(take(sizes, sizeof(uint64_t), "a blob's size").data());
      blobs_.push_back(take(rest, size, "a blob"));
    }
    copies_.resize(blobs_.size());
  }

  std::shared_ptr<TensorBytes> blob(int64_t number) const {
    constexpr size_t kLargeBytes = 1 << 20;
    if (number < 0 || number >= std::ssize(blobs_)) return nullptr;
    const std::lock_guard lock(mutex_);
    std::shared_ptr<TensorBytes> copy = copies_[number].lock();
    if (copy) return copy;
    copies_[number] = copy =
        std::make_shared<TensorBytes>(blobs_[number].begin(), blobs_[number].end());
    if (copy->size() >= kLargeBytes) release_pages();
    return copy;
  }

  /// Releases the file's pages, so that what has been copied is not held twice.
  void release_pages() const {
    if (mapped_) mapped_->evict();
  }

  ByteSpan file_;
  std::shared_ptr<const void> owner_;
  std::string path_;
  const MappedFile* mapped_ = nullptr;
  std::vector<ByteSpan> blobs_;
  mutable std::mutex mutex_;
  /// The copy of each blob, for as long as some graph holds it.
  mutable std::vector<std::weak_ptr<TensorBytes>> copies_;
};

Bundle::Bundle(std::shared_ptr<const Contents> contents)
    : contents_(std::move(contents)), target_(contents_->read_target()) {}

Bundle::Bundle(Target target, std::vector<Variant> variants)
    : contents_(std::make_shared<Contents>(std::move(variants))), target_(std::move(target)) {}

std::shared_ptr<const Bundle> Bundle::open(const std::string& path) {
  return open(path, std::make_shared<MappedFile>(path));
}

std::shared_ptr<const Bundle> Bundle::open(const std::string& path,
                                           std::shared_ptr<const MappedFile> file) {
  const MappedFile& mapped = *file;
  return std::make_shared<Bundle>(
      Bundle(std::make_shared<Contents>(mapped.bytes(), std::move(file), path, &mapped)));
}

std::shared_ptr<const Bundle> Bundle::from_bytes(Bytes file) {
  const auto owner = std::make_shared<const Bytes>(std::move(file));
  return std::make_shared<Bundle>(Bundle(std::make_shared<Contents>(*owner, owner)));
}

size_t Bundle::size() const { return contents_->entries.size(); }

const std::vector<std::string>& Bundle::input_names() const { return contents_->input_names; }

const std::vector<Shape>& Bundle::input_shapes(size_t variant) const {
  return contents_->entries.at(variant).shapes;
}

const std::string& Bundle::stamp() const { return contents_->stamp; }

Variant Bundle::variant(size_t index) const {
  Variant variant;
  for (size_t plan = 0; plan < contents_->entries.at(index).plans.size(); ++plan)
    variant.plans.push_back(contents_->plan(index, plan));
  contents_->naming_file([&] { require_same_signature(variant); });
  return variant;
}

Plan Bundle::main_plan(size_t variant) const { return contents_->plan(variant, 0); }

Bytes Bundle::to_bytes(std::string_view stamp) const {
  std::string index = stamp.empty() ? "" : fmt::format("stamp {}\n", string_literal(stamp));
  for (const std::string& name : input_names())
    index += fmt::format("input {}\n", string_literal(name));
  std::string graphs;
  Blobs blobs;
  for (size_t i = 0; i < size(); ++i) {
    index += "shapes";
    for (const Shape& shape : input_shapes(i)) index += " " + list_text(shape);
    index += '\n';
    for (Plan& plan : variant(i).plans) {
      const std::string text = to_text(with_origins(std::move(plan.graph)), blobs);
      index += plan_line(plan, text.size());
      graphs += text;
    }
  }
  Bytes sizes;
  std::vector<ByteSpan> contents;
  for (const auto& blob : blobs.all()) append<uint64_t>(sizes, contents.emplace_back(*blob).size());
  return write_sections({{"target.name", {as_bytes(target_.name)}},
                         {"target", {as_bytes(target_.text)}},
                         {"index", {as_bytes(index)}},
                         {"graphs", {as_bytes(graphs)}},
                         {"blob.sizes", {sizes}},
                         {"blobs", contents}});
}

Bundle Bundle::with_target(Target target) const {
  Bundle other = *this;
  other.target_ = std::move(target);
  other.is_checked_ = false;
  return other;
}

Bundle Bundle::as_checked() const {
  Bundle other = *this;
  other.is_checked_ = true;
  return other;
}

Variant sole_plan(Graph graph) {
  Variant variant;
  variant.plans.push_back({has_npu_calls(graph) ? "npu" : "cpu", std::move(graph)});
  return variant;
}

Sharing constant_sharing(const Bundle& bundle) {
  const auto bytes_of = [](const Blobs& blobs) {
    int64_t bytes = 0;
    for (const auto& blob : blobs.all()) bytes += std::ssize(*blob);
    return bytes;
  };
  Sharing sharing;
  Blobs all;
  for (size_t i = 0; i < bundle.size(); ++i) {
    for (Plan& plan : bundle.variant(i).plans) {
      Blobs own;
      to_text(with_origins(std::move(plan.graph)), own);
      sharing.apart += bytes_of(own);
      for (const auto& blob : own.all()) all.add(blob);
    }
  }
  sharing.stored = bytes_of(all);
  return sharing;
}

}  // namespace tg
