#include "compiler/nesting.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "compiler/assign.hpp"
#include "compiler/builder.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/scratch.hpp"

namespace tg::compiler {
namespace {

/// The assignment goes by estimates that know nothing of fusion or caps. Where that may have misled
/// it, the two extremes are planned too: all on the NPU, and all on the CPU.
std::unique_ptr<Builder> best_builder(const Graph& board, Costs& costs, const Options& options) {
  const Assigner assigner(board, costs, options.pins);
  auto best = std::make_unique<Builder>(board, assigner.by_cost(), costs, options);
  const auto consider = [&](const Reasons& reasons) {
    auto other = std::make_unique<Builder>(board, reasons, costs, options);
    if (other->beats(*best)) best = std::move(other);
  };
  const Reasons& supported = assigner.by_support();
  const int64_t fewest_calls =
      std::ranges::count_if(partition_by(board, supported), &Partition::on_npu);
  const bool is_held_back = !best->fits() || best->plan().price > 0 || options.least_memory;
  if (best->reasons() != supported && (is_held_back || best->calls() > fewest_calls))
    consider(supported);
  if (best->fits() && best->calls() > 0) {
    if (const auto on_cpu = assigner.cpu_alone_if_faster(best->plan().figures.cycles))
      consider(*on_cpu);
  }
  return best;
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

std::vector<Assignment> assignments_of(const Graph& board, Builder& builder) {
  using enum Assignment::Device;
  std::vector<Assignment> all;
  for (const Partition& part : builder.partitions()) {
    for (const int index : part.nodes) {
      const Node& node = board.nodes[index];
      if (!node.as<ops::Scratch>())
        all.push_back({node, part.on_npu ? Npu : Cpu, builder.reasons()[index].value_or(""),
                       builder.methods()[index]});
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
  Nester(const Target& target, const Options& options, ConstantPool& constants)
      : target_(target), options_(options), constants_(constants) {}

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
    // Its tensors then lie closer together, which leaves the branches a wider gap.
    constants_ = before;
    options.least_memory = true;
    return attempt(graph, options, taken);
  }

 private:
  Built attempt(const Graph& graph, Options options, std::vector<ByteRange> taken) {
    Costs costs(target_, options.units);
    const bool is_sram = !target_.fast_scratch;
    const std::optional<int64_t> size =
        is_sram && options_.sram_bytes ? options_.sram_bytes : target_.arena.size_bytes;
    const std::vector<ByteRange> gaps =
        gaps_between(taken, size.value_or(INT64_MAX), costs.alignment());
    if (is_sram && size) options.sram_bytes = std::ranges::max(gaps, {}, &ByteRange::size).size;
    const std::unique_ptr<Builder> builder = best_builder(graph, costs, options);
    const int64_t bytes = builder->plan().bytes(region::kArena);
    const auto gap =
        std::ranges::find_if(gaps, [&](const ByteRange& one) { return one.size >= bytes; });
    if (gap == gaps.end())
      fault("it takes {} bytes of {}, which has no such room left", bytes,
            quote(target_.arena.name));

    Built built{builder->emit(constants_, gap->offset), assignments_of(graph, *builder),
                builder->plan().figures};
    if (is_sram) built.figures.sram_bytes += gap->offset;
    if (taken.empty() && !has_branches(graph)) {
      if (options.finds_gains && builder->calls() > 0) built.gains = builder->gains();
      if (options.finds_curve) built.curve = builder->curve();
    }
    count_all_stages(costs.stages(), built);
    for (size_t index = 0; index < built.graph.nodes.size(); ++index) {
      Node& node = built.graph.nodes[index];
      if (!node.as<ops::If>()) continue;
      std::vector<ByteRange> alive = builder->alive_at(index);
      for (ByteRange& range : alive) range.offset += gap->offset;
      alive.insert(alive.end(), taken.begin(), taken.end());
      // So that a branch is never taken for the outermost graph.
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
      drop_unused_values(inner.graph);
      assignment.branches.push_back({std::exchange(branch, std::move(inner.graph)),
                                     std::move(inner.assignments), inner.figures.cycles});
    });
    built.figures.cycles += slower.cycles;
    built.figures.sram_traffic_bytes += slower.sram_traffic_bytes;
    built.figures.external_traffic_bytes += slower.external_traffic_bytes;
  }

  const Target& target_;
  const Options& options_;
  ConstantPool& constants_;
};

}  // namespace

Built build(const Graph& board, const Target& target, const Options& options,
            ConstantPool& constants) {
  Built built = Nester(target, options, constants).build(board, {});
  if (!has_branches(board)) return built;
  constants.bind(built.graph);
  if (const auto cap = options.flash_bytes ? options.flash_bytes : target.constants.size_bytes) {
    Graph stored = built.graph;
    drop_unused_values(stored);
    if (const int64_t bytes = stored_bytes(std::move(stored), target); bytes > *cap) {
      fault(
          "with all its branches the board's file takes {} bytes, but {} has {}. Allow more with "
          "--flash or in the target file, or make the model smaller",
          bytes, quote(target.constants.name), *cap);
    }
  }
  return built;
}

}  // namespace tg::compiler
