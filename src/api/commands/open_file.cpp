// The model is taken through the stages again at a few other shapes, which are called probes, with
// the quantisation that was decided. The writer generalises from those.
#include "api/commands/open_file.hpp"

#include <numeric>

#include "formats/model.hpp"
#include "graph/state.hpp"
#include "passes/onnx_form.hpp"
#include "quant/precedent.hpp"

namespace tg::api {
namespace {

/// The axes of inputs that have one name, and so one extent.
struct OpenAxis {
  std::string name;
  std::vector<std::pair<std::string, int>> places;
  int64_t extent;  ///< It is the one at which the model was built.

  bool is_batch() const { return places[0].second == 0 && extent == 1; }
};

std::vector<OpenAxis> open_axes_in(const Graph& graph) {
  std::vector<OpenAxis> found;
  for (const ValueId id : graph.inputs) {
    const Value& input = graph.values[id];
    for (int axis = 0; axis < std::ssize(input.open_axes); ++axis) {
      const std::string& name = input.open_axes[axis];
      if (name.empty()) continue;
      auto same = std::ranges::find(found, name, &OpenAxis::name);
      if (name == "?" || same == found.end())
        same = found.insert(found.end(), {name, {}, input.type.shape[axis]});
      same->places.emplace_back(input.name, axis);
    }
  }
  return found;
}

class Prober {
 public:
  Prober(const Built& built, std::vector<OpenAxis> axes)
      : built_(built), axes_(std::move(axes)), options_(quiet(built.options)) {
    options_.calibration_path.clear();
    for (const TensorSpec& input : input_specs(*built.source))
      options_.shapes[input.name] = input.type.shape;
    own_shapes_ = options_.shapes;
  }

  /// Gives the file, and a sentence on its limits if it has any that the source may lack.
  std::pair<Bytes, std::string> file() {
    constexpr int kNearProbes = 3;
    std::vector<Shape> probes(1 + kNearProbes);
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Shape extents = probes_of(i);
      for (size_t probe = 0; probe < probes.size(); ++probe)
        probes[probe].push_back(extents[probe]);
    }
    std::vector<Graph> graphs;
    for (const Shape& extents : probes) graphs.push_back(graph_at(extents));
    onnx::OpenFile written = onnx::write_open(graphs, storage_of(built_));
    // Some operators treat an axis of 1 in a way of their own.
    const Graph read = read_model("", written.bytes, {.shapes = own_shapes_});
    const auto shape = [](const TensorSpec& port) { return port.type.shape; };
    if (!std::ranges::equal(output_specs(read), output_specs(built_.source.value()), {}, shape,
                            shape))
      unsupported("its outputs have other axes at other shapes");
    std::vector<std::string> limits;
    for (size_t i = 0; i < axes_.size() && written.is_bounded; ++i) {
      if (!axes_[i].is_batch())
        limits.push_back(fmt::format("{} for {}", probes[0][i], quote(axes_[i].name)));
    }
    return {std::move(written.bytes), join(limits, " and ")};
  }

 private:
  LoadedModel load_at(const Shape& extents) {
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (const auto& [input, axis] : axes_[i].places) options_.shapes[input][axis] = extents[i];
    }
    return load(built_.path, options_, built_.purpose);
  }

  bool takes(size_t axis, int64_t extent) try {
    Shape extents;
    for (const OpenAxis& each : axes_) extents.push_back(each.extent);
    extents[axis] = extent;
    load_at(extents);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput && error.kind() != ErrorKind::Unsupported) throw;
    return false;
  }

  /// The longest extent that is tried, and then three short ones. They differ from those of the
  /// other axes, and in each of their low bits, on which a strided layer's padding may depend.
  Shape probes_of(size_t index) {
    const OpenAxis& axis = axes_[index];
    const auto own = static_cast<int64_t>(index);
    if (axis.is_batch()) return {2 + own, 3 + own, 5 + own, 4 + own};
    constexpr int64_t kWidestStep = 64;
    // A model may take only multiples of its strides.
    int64_t step = 1;
    while (!takes(index, axis.extent + step) &&
           !(axis.extent > step && takes(index, axis.extent - step))) {
      if ((step *= 2) > kWidestStep) unsupported("it takes no other {}", quote(axis.name));
    }
    // Two long axes would make the probe too large.
    const bool is_alone = std::ranges::count_if(axes_, std::not_fn(&OpenAxis::is_batch)) == 1;
    int64_t steps = std::max<int64_t>((is_alone ? 2048 : 384) - axis.extent, kWidestStep) / step;
    for (int64_t taken = 0, refused = steps + 1, next = steps; refused - taken > 1;) {
      (takes(index, axis.extent + next * step) ? taken : refused) = next;
      steps = taken;
      next = std::midpoint(taken, refused);
    }
    const int64_t longest = axis.extent + steps * step;
    Shape extents{longest};
    const int64_t least = std::max(std::min(axis.extent, longest - kWidestStep), 2 * step);
    const int64_t count = std::max<int64_t>((longest - least) / step, 1);
    for (const int64_t bits : {0b010101, 0b101010, 0b111111}) {
      const int64_t place = (step < 16 ? bits / step : std::ssize(extents)) + 4 * own;
      extents.push_back(longest - (count - place % count) * step);
    }
    return extents;
  }

  Graph graph_at(const Shape& extents) {
    LoadedModel loaded = load_at(extents);
    const std::optional<quant::Decisions>& decisions = built_.family->decisions;
    pipeline::BuildOptions stages = built_.stages;
    stages.check_quantised = nullptr;
    stages.quantises &= !decisions;
    std::optional<Graph> graph =
        pipeline::build(std::move(loaded.model), {}, stages, *loaded.family, loaded.context)
            .model.graph;
    if (decisions) {
      const Samples sample =
          quant::refitted(built_.samples.calibration->subset(Shape{0}), input_specs(*graph));
      graph = quant::carry(decisions->precedent, std::move(*graph), sample.at(0), built_.pool());
    }
    if (!graph) unsupported("other shapes give it other layers");
    passes::to_onnx_form(*graph);
    return std::move(*graph);
  }

  const Built& built_;
  std::vector<OpenAxis> axes_;
  Options options_;
  decltype(Options::shapes) own_shapes_;
};

}  // namespace

std::optional<Bytes> open_onnx_file(const Built& built) {
  const Options& options = built.options;
  const Graph& graph = built.package().graph;
  if (!built.source || !options.shapes.empty() || built.package().target.has_accelerator() ||
      options.camera || has_state(graph))
    return std::nullopt;
  std::vector<OpenAxis> axes = open_axes_in(*built.source);
  // If not all axes can stay open, a batch may.
  for (std::string loss; !axes.empty();) {
    try {
      if (onnx::needs_external_data(graph)) unsupported("it is too large");
      auto [bytes, limits] = Prober(built, axes).file();
      if (!loss.empty()) built.context.note("only the batch stays open in the file, since " + loss);
      if (!limits.empty()) built.context.note("the file takes extents up to " + limits);
      return std::move(bytes);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput && error.kind() != ErrorKind::Unsupported) throw;
      loss = error.what();
      if (std::erase_if(axes, std::not_fn(&OpenAxis::is_batch)) == 0) axes.clear();
      if (axes.empty()) built.context.note("the file has fixed shapes, since " + loss);
    }
  }
  return std::nullopt;
}

}  // namespace tg::api
