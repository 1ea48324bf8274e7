#include "compiler/nesting.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "compiler/builder.hpp"
#include "compiler/partition/assign.hpp"
#include "compiler/prune/prune.hpp"
#include "compiler/workload_text.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/scratch.hpp"

namespace tg::compiler {
namespace {

/// Builds one graph for several caps and techniques, and keeps what those builds share. The
/// constructor's arguments must outlive it.
class Builders {
 public:
  Builders(const Graph& board, Costs& costs, const Options& options)
      : board_(board), costs_(costs), options_(options), assigner_(board, costs, options.pins) {}

  /// `options` differ from the constructor's at most by caps, goal and fewer techniques.
  std::unique_ptr<Builder> best(const Options& options,
                                std::optional<int64_t> interpreter_bytes = {});

 private:
  const Graph& board_;
  Costs& costs_;
  const Options& options_;
  Assigner assigner_;
  std::map<Reasons, Assigned> assigned_;
};

/// The assignment goes by estimates that know nothing of fusion or caps. Where that may have misled
/// it, the two extremes are planned too: all on the NPU, and all on the CPU.
std::unique_ptr<Builder> Builders::best(const Options& options,
                                        std::optional<int64_t> interpreter_bytes) {
  std::unique_ptr<Builder> best;
  const auto consider = [&](const Reasons& reasons) {
    Assigned& assigned =
        assigned_.try_emplace(reasons, board_, reasons, costs_, options_).first->second;
    auto other = std::make_unique<Builder>(assigned, options, interpreter_bytes);
    if (!best || other->beats(*best)) best = std::move(other);
  };
  consider(assigner_.by_cost());
  const Reasons& supported = assigner_.by_support();
  const int64_t fewest_calls = std::ranges::count_if(partition(board_, devices_by({&supported, 1})),
                                                     &Partition::is_delegated);
  const bool is_held_back = !best->fits() || best->plan().price > 0 || options.least_memory;
  if (best->reasons() != supported && (is_held_back || best->calls() > fewest_calls))
    consider(supported);
  if (best->fits() && best->calls() > 0) {
    if (const auto on_cpu = assigner_.cpu_alone_if_faster(best->plan().figures.cycles))
      consider(*on_cpu);
  }
  return best;
}

/// Each is a compile of its own, so its figures are those that the technique's flag gives.
std::vector<Gain> gains_of(Builders& builders, const Costs& costs, const Options& options) {
  std::vector<Gain> found;
  for (const auto& [name, technique] :
       {std::pair("fusion", &Techniques::fusion), std::pair("tiling", &Techniques::tiling),
        std::pair("prefetch", &Techniques::prefetch), std::pair("in_place", &Techniques::in_place),
        std::pair("banks", &Techniques::banks)}) {
    Options others = options;
    others.techniques.banks &= costs.target().sram().banks > 1;
    if (!std::exchange(others.techniques.*technique, false)) continue;
    const std::unique_ptr<Builder> without = builders.best(others);
    found.push_back({name, without->figures(), without->fits()});
  }
  return found;
}

/// The builder's curve. Under the tightest caps, other layers may go to the NPU, which spares
/// the interpreter their records.
std::vector<Point> curve_of(Builders& builders, Builder& builder, const Costs& costs,
                            Options options) {
  std::vector<Point> points = builder.curve();
  if (costs.target().fast_scratch) return points;
  options.least_memory = false;
  options.sram_bytes = 0;
  options.sram_bytes = builders.best(options)->figures().sram_bytes;
  if (*options.sram_bytes >= points.front().figures.sram_bytes) return points;
  const std::unique_ptr<Builder> least = builders.best(options);
  if (!least->fits()) return points;
  std::erase_if(points,
                [&](const Point& one) { return one.figures.cycles >= least->figures().cycles; });
  points.insert(points.begin(), {options.sram_bytes, least->figures()});
  return points;
}

std::set<std::string> layers_of(const Graph& graph) {
  std::set<std::string> names;
  for (const Node& node : graph.nodes) names.insert(node.sources.begin(), node.sources.end());
  return names;
}

/// The outermost graph also gets the pins that name no layer at all, so that it refuses them.
Options own_pins(Options options, const Graph& graph, bool is_outermost) {
  const std::set<std::string> own = layers_of(graph);
  const std::set<std::string> all = layers_of(with_branches_inline(graph));
  const auto is_other = [&](const std::string& layer) {
    return !own.contains(layer) && (!is_outermost || all.contains(layer));
  };
  std::erase_if(options.pins.on_cpu, is_other);
  std::erase_if(options.pins.on_npu, is_other);
  std::erase_if(options.units.splits, [&](const auto& pin) { return is_other(pin.first); });
  std::erase_if(options.units.engines, [&](const auto& pin) { return is_other(pin.first); });
  return options;
}

/// The parts of an arena of `size` that `taken` leave, from the lowest. The last may be empty.
std::vector<ByteRange> gaps_between(std::vector<ByteRange> taken, int64_t size, int64_t alignment) {
  std::ranges::sort(taken, {}, &ByteRange::offset);
  std::vector<ByteRange> gaps;
  int64_t start = 0;
  for (const ByteRange& range : taken) {
    if (range.offset > start) gaps.push_back({region::kArena, start, range.offset - start});
    start = std::max(start, round_up(range.end(), alignment));
  }
  gaps.push_back({region::kArena, start, std::max<int64_t>(size - start, 0)});
  return gaps;
}

/// Says what pruning has made of a node, if anything.
std::string savings_of(const Graph& board, const Graph& lean, int index) {
  const Node& node = board.nodes[index];
  if (node.op->name() != lean.nodes[index].op->name()) return "as nothing, since it cannot act";
  if (node.outputs.empty()) return "";
  const Shape& whole = board.type(node.outputs[0]).shape;
  const Shape& kept = lean.type(node.outputs[0]).shape;
  return kept == whole
             ? ""
             : fmt::format("with {} of its {} channels, as the rest are constant or unread",
                           kept.back(), whole.back());
}

/// `lean` is what the builder has planned of `board`.
std::vector<Assignment> assignments_of(const Graph& board, const Graph& lean, Builder& builder) {
  using enum Assignment::Location;
  std::vector<Assignment> all;
  for (const Partition& part : builder.partitions()) {
    for (const int index : part.nodes) {
      const Node& node = board.nodes[index];
      if (node.as<ops::Scratch>()) continue;
      std::vector<std::string> methods{builder.methods()[index], savings_of(board, lean, index)};
      std::erase(methods, "");
      all.push_back({node, part.is_delegated() ? Npu : Cpu, builder.reasons()[index].value_or(""),
                     join(methods, ", and ")});
    }
  }
  return all;
}

/// Plans count the SRAM of one stage of a pipeline.
void count_all_stages(int64_t stages, Built& built) {
  built.figures.sram_bytes *= stages;
  for (Gain& gain : built.gains) gain.without.sram_bytes *= stages;
  for (auto& [cap, figures] : built.curve) {
    figures.sram_bytes *= stages;
    if (cap) *cap *= stages;
  }
}

class Nester {
 public:
  /// `interpreter_bytes` is as for a Builder.
  Nester(Target target, const Options& options, ConstantPool& constants,
         std::optional<int64_t> interpreter_bytes)
      : target_(std::move(target)),
        options_(options),
        constants_(constants),
        interpreter_bytes_(interpreter_bytes) {
    if (!target_.fast_scratch) return;
    // The planner takes the cap on an arena outside the SRAM from the target.
    std::optional<int64_t>& size = target_.arena.size_bytes;
    if (size && interpreter_bytes)
      size = std::max<int64_t>(target_.deployment->room_for_tensors(*size, *interpreter_bytes), 0);
    if (options.arena_bytes) size = std::min(*options.arena_bytes, size.value_or(INT64_MAX));
  }

  /// `taken` is what the graphs around it keep in the arena.
  Built build(const Graph& graph, const std::vector<ByteRange>& taken) {
    Options options = own_pins(options_, graph, taken.empty());
    if (!has_branches(graph) || options.least_memory) return attempt(graph, options, taken);
    const ConstantPool before = constants_;
    try {
      return attempt(graph, options, taken);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Fault) throw;
    }
    // With the least memory, the graph's tensors lie closer together, which leaves the branches a
    // wider gap.
    constants_ = before;
    options.least_memory = true;
    return attempt(graph, options, taken);
  }

 private:
  Built attempt(const Graph& source, Options options, std::vector<ByteRange> taken) {
    // Pruning removes activations, which the lower levels of fusion are meant to keep apart.
    const Graph graph =
        options.techniques.fuse >= Fuse::Activation ? pruned(source, target_) : source;
    Costs costs(target_, options.units);
    costs.weights().follow(constants_.slicings);
    const bool is_sram = !target_.fast_scratch;
    std::optional<int64_t> size =
        is_sram && options_.sram_bytes ? options_.sram_bytes : target_.arena.size_bytes;
    if (is_sram && size && interpreter_bytes_)
      size = target_.deployment->room_for_tensors(*size, *interpreter_bytes_);
    if (options_.arena_bytes) size = std::min(*options_.arena_bytes, size.value_or(INT64_MAX));
    const std::vector<ByteRange> gaps =
        gaps_between(taken, size.value_or(INT64_MAX), costs.alignment());
    if (is_sram && size && !taken.empty()) {
      options.arena_bytes = std::ranges::max(gaps, {}, &ByteRange::size).size;
    }
    Builders builders(graph, costs, options);
    const std::unique_ptr<Builder> builder = builders.best(options, interpreter_bytes_);
    const int64_t bytes = builder->plan().bytes(region::kArena);
    const auto gap =
        std::ranges::find_if(gaps, [&](const ByteRange& one) { return one.size >= bytes; });
    if (gap == gaps.end())
      fault("it takes {} bytes of {}, which has no such room left", bytes,
            quote(target_.arena.name));

    Built built{builder->emit(constants_, gap->offset), assignments_of(source, graph, *builder),
                builder->plan().figures};
    if (options.keeps_texts) built.texts = {to_text(builder->tasks()), builder->plan().text};
    if (is_sram) built.figures.sram_bytes += gap->offset;
    if (taken.empty() && !has_branches(graph)) {
      if (options.finds_gains && builder->calls() > 0)
        built.gains = gains_of(builders, costs, options);
      if (options.finds_curve) built.curve = curve_of(builders, *builder, costs, options);
    }
    count_all_stages(costs.stages(), built);
    for (size_t index = 0; index < built.graph.nodes.size(); ++index) {
      Node& node = built.graph.nodes[index];
      if (!node.as<ops::If>()) continue;
      std::vector<ByteRange> alive = builder->alive_at(index);
      for (ByteRange& range : alive) range.offset += gap->offset;
      alive.insert(alive.end(), taken.begin(), taken.end());
      // The empty range keeps a branch from being taken for the outermost graph.
      alive.push_back({region::kArena, 0, 0});
      add_branches(node, alive, built);
    }
    return built;
  }

  void add_branches(Node& choice, const std::vector<ByteRange>& alive, Built& built) {
    Assignment& assignment = *std::ranges::find(
        built.assignments, choice.outputs, [](const Assignment& one) { return one.node.outputs; });
    Figures slower;
    choice.op = with_changed_subgraphs(*assignment.node.op, [&](Graph& branch) {
      const auto where = [&] {
        return fmt::format("in the {} branch of {}, beside the tensors that outlast it",
                           assignment.branches.empty() ? "then" : "else", describe(choice));
      };
      Built inner = in_context(where, [&] { return build(branch, alive); });
      built.figures.sram_bytes = std::max(built.figures.sram_bytes, inner.figures.sram_bytes);
      if (inner.figures.cycles > slower.cycles) slower = inner.figures;
      built.texts.lowered += inner.texts.lowered;
      built.texts.scheduled += inner.texts.scheduled;
      drop_unused_values(inner.graph);
      assignment.branches.push_back({std::exchange(branch, std::move(inner.graph)),
                                     std::move(inner.assignments), inner.figures.cycles});
    });
    built.figures.cycles += slower.cycles;
    built.figures.sram_traffic_bytes += slower.sram_traffic_bytes;
    built.figures.external_traffic_bytes += slower.external_traffic_bytes;
  }

  Target target_;
  const Options& options_;
  ConstantPool& constants_;
  std::optional<int64_t> interpreter_bytes_;
};

/// Where no Builder can count the interpreter's own memory against the arena's cap, a first build
/// without that cap tells how much it is.
Built build_beside_interpreter(const Graph& board, const Target& target, const Options& options,
                               ConstantPool& constants) {
  const bool is_capped = target.arena.size_bytes || (options.sram_bytes && !target.fast_scratch);
  if (!target.deployment->has_interpreter() || !is_capped ||
      !(target.fast_scratch || has_branches(board)))
    return Nester(target, options, constants, std::nullopt).build(board, {});
  Target roomy = target;
  roomy.arena.size_bytes.reset();
  Options quick = options;
  if (!target.fast_scratch) quick.sram_bytes.reset();
  quick.finds_gains = quick.finds_curve = false;
  const ConstantPool before = constants;
  Built built = Nester(roomy, quick, constants, std::nullopt).build(board, {});
  // The cap may move layers between the devices, and so change the figure.
  for (int64_t allowed = 0, needed;
       (needed = target.deployment->interpreter_bytes(built.graph)) > allowed;) {
    constants = before;
    built = Nester(target, options, constants, allowed = needed).build(board, {});
  }
  return built;
}

}  // namespace

Built build(const Graph& board, const Target& target, const Options& options,
            ConstantPool& constants) {
  Built built = build_beside_interpreter(board, target, options, constants);
  if (target.deployment->has_interpreter() && !target.fast_scratch) {
    built.figures.sram_bytes = target.deployment->arena_bytes(
        built.figures.sram_bytes, target.deployment->interpreter_bytes(built.graph));
  }
  if (!has_branches(board)) return built;
  constants.bind(built.graph);
  if (const auto cap = options.flash_bytes ? options.flash_bytes : target.constants.size_bytes) {
    Graph stored = built.graph;
    drop_unused_values(stored);
    if (const int64_t bytes = target.deployment->stored_bytes(std::move(stored)); bytes > *cap) {
      fault(
          "with all its branches the board's file takes {} bytes, but {} has {}. Allow more with "
          "--flash or in the target file, or make the model smaller",
          bytes, quote(target.constants.name), *cap);
    }
  }
  return built;
}

}  // namespace tg::compiler
