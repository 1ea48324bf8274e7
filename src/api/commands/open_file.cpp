// The model is taken through the stages again at a few other shapes, which are called probes, with
// the quantisation that was decided. The writer generalises from those.
#include "api/commands/open_file.hpp"

#include <array>
#include <numeric>
#include <set>

#include "formats/model.hpp"
#include "formats/onnx/proto.hpp"
#include "graph/state.hpp"
#include "passes/onnx_form.hpp"
#include "passes/simplify.hpp"
#include "pipeline/standard_file.hpp"
#include "quant/policy/random_inputs.hpp"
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

bool reads_shapes(const Bytes& file) {
  return std::ranges::count(onnx::parse_model(file).graph.nodes, "Shape",
                            &onnx::NodeProto::op_type) > 0;
}

class Prober {
 public:
  Prober(const Built& built, std::vector<OpenAxis> axes)
      : built_(built),
        axes_(std::move(axes)),
        options_(quiet(built.options)),
        machine_{built.pool()} {
    options_.calibration_path.clear();
    for (const TensorSpec& input : input_specs(built.source.value()))
      options_.shapes[input.name] = input.type.shape;
    for (const OpenAxis& axis : axes_) own_.push_back(axis.extent);
    least_ = far_ = limits_ = own_;
    near_.fill(own_);
    for (size_t i = 0; i < axes_.size(); ++i) axes_[i].is_batch() ? vary_batch(i) : vary_length(i);
    // Long axes that the model takes one at a time may be too large together.
    for (int halvings = 0; halvings < 4 && !takes(far_); ++halvings) {
      for (size_t i = 0; i < axes_.size(); ++i) {
        if (axes_[i].is_batch()) continue;
        limits_[i] = far_[i] -= (far_[i] - own_[i]) / 2 / kWidestStep * kWidestStep;
      }
    }
  }

  /// The model in floats is probed up to the limits, which needs no inference. Its quantisation is
  /// then carried to as few and small shapes as will do.
  Bytes file() {
    std::vector<Shape> probes{far_, near_[0], near_[1], near_[2], own_};
    for (size_t i = 0; i < axes_.size(); ++i)
      probes.back()[i] = axes_[i].is_batch() ? limits_[i] : near_[0][i];
    const onnx::OpenFile floats = write(probes, false);
    // Some operators treat short axes in a way of their own.
    for (const Shape& extents : std::set{least_, own_}) expect_same_results(floats.bytes, extents);
    if (!built_.quantisation) {
      // Folding that arithmetic away is what most users simplify such a model for.
      if (std::ranges::all_of(axes_, &OpenAxis::is_batch) && reads_shapes(floats.bytes))
        unsupported("an open batch would need arithmetic on shapes");
      return floats.bytes;
    }
    probes.pop_back();
    if (!floats.has_tables) probes.erase(probes.begin());
    const Bytes quantised = write(probes, true).bytes;
    if (built_.samples.calibration) expect_accuracy(quantised);
    return quantised;
  }

  std::string limits_text() const {
    std::vector<std::string> limits;
    for (size_t i = 0; i < axes_.size(); ++i)
      limits.push_back(fmt::format("{} up to {}", quote(axes_[i].name), limits_[i]));
    return join(limits, ", ");
  }

 private:
  static constexpr int64_t kWidestStep = 64;

  const decltype(Options::shapes)& shapes_at(const Shape& extents) {
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (const auto& [input, axis] : axes_[i].places) options_.shapes[input][axis] = extents[i];
    }
    return options_.shapes;
  }

  LoadedModel load_at(const Shape& extents) {
    shapes_at(extents);
    return load(built_.path, options_, built_.purpose);
  }

  bool takes(const Shape& extents) try {
    load_at(extents);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput && error.kind() != ErrorKind::Unsupported) throw;
    return false;
  }

  bool takes(size_t axis, int64_t extent, Shape others) {
    others[axis] = extent;
    return extent > 0 && takes(others);
  }

  void vary_batch(size_t axis) {
    constexpr int64_t kLargestBatch = 1024;
    const auto own = static_cast<int64_t>(axis);
    far_[axis] = 2 + own;
    for (size_t i = 0; i < near_.size(); ++i) near_[i][axis] = std::array{3, 5, 4}[i] + own;
    // A tensor's size has a limit, which the lengths of the probe must leave room in.
    Shape others = own_;
    for (int64_t& extent : others) extent += extent > 1 ? kWidestStep : 0;
    if (!takes(others)) others = own_;
    for (limits_[axis] = kLargestBatch; limits_[axis] > 8 && !takes(axis, limits_[axis], others);)
      limits_[axis] /= 2;
  }

  /// The near extents differ from those of the other axes, and in each of their low bits, on which
  /// a strided layer's padding may depend.
  void vary_length(size_t axis) {
    constexpr int64_t kUsualLimit = 2048;
    const int64_t own = own_[axis];
    // A model may take only multiples of its strides.
    int64_t step = 1;
    while (!takes(axis, own + step, own_) && !takes(axis, own - step, own_)) {
      if ((step *= 2) > kWidestStep) unsupported("it takes no other {}", quote(axes_[axis].name));
    }
    // It gives the extent that the model takes and that is the most steps away, by bisection.
    const auto furthest = [&](int64_t stride, int64_t most) {
      int64_t taken = 0;
      for (int64_t refused = most + 1, next = most; refused - taken > 1;) {
        (takes(axis, own + next * stride, own_) ? taken : refused) = next;
        next = std::midpoint(taken, refused);
      }
      return own + taken * stride;
    };
    least_[axis] = furthest(-step, (own - 1) / step);
    limits_[axis] = far_[axis] = furthest(step, (std::max(kUsualLimit, 4 * own) - own) / step);
    const int64_t start = std::max(std::min(own, far_[axis] - kWidestStep), 2 * step);
    const int64_t count = std::max<int64_t>((far_[axis] - start) / step, 1);
    for (int64_t i = 0; const int64_t bits : {0b010101, 0b101010, 0b111111}) {
      const int64_t place = (step < 16 ? bits / step : i + 1) + 4 * static_cast<int64_t>(axis);
      near_[i++][axis] = far_[axis] - (count - place % count) * step;
    }
  }

  Graph graph_at(const Shape& extents, bool is_quantised) {
    LoadedModel loaded = load_at(extents);
    const std::optional<quant::Decisions>& decisions = built_.family->decisions;
    pipeline::BuildOptions stages = built_.stages;
    stages.check_quantised = nullptr;
    stages.quantises &= !decisions && (is_quantised || !built_.quantisation);
    std::optional<Graph> graph =
        pipeline::build(std::move(loaded.model), {}, stages, *loaded.family, loaded.context)
            .model.graph;
    if (decisions && is_quantised) {
      const Samples samples = samples_for(*graph, 1);
      graph = quant::carry(decisions->precedent, std::move(*graph), samples.at(0), built_.pool());
    }
    if (!graph) unsupported("other shapes give it other layers");
    return std::move(*graph);
  }

  onnx::OpenFile write(std::span<const Shape> probes, bool is_quantised) {
    std::vector<Graph> graphs;
    for (const Shape& extents : probes)
      passes::to_onnx_form(graphs.emplace_back(graph_at(extents, is_quantised)));
    std::vector<Shape> limits;
    for (const TensorSpec& input : input_specs(graphs[0]))
      limits.push_back(shapes_at(limits_).at(input.name));
    return onnx::write_open(graphs, limits, storage_of(built_));
  }

  Graph read_at(const Bytes& file, const Shape& extents) {
    Graph graph = read_model("the open file", file, {.shapes = shapes_at(extents)});
    passes::simplify(graph);
    return graph;
  }

  /// Calibration samples, cut or repeated to the graph's shapes. A batch has different ones.
  Samples samples_for(const Graph& graph, int64_t count) const {
    const std::vector<TensorSpec> inputs = input_specs(graph);
    std::vector<TensorSpec> singles = inputs;
    for (const OpenAxis& axis : axes_) {
      for (const auto& [name, place] : axis.places) {
        if (axis.is_batch())
          std::ranges::find(singles, name, &TensorSpec::name)->type.shape[place] = 1;
      }
    }
    const Samples all = quant::refitted(quant::spread(*built_.samples.calibration, 8), singles);
    std::vector<std::vector<Tensor>> rows(std::min(count, all.count()));
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        Bytes bytes;
        for (int64_t next = row; std::ssize(bytes) < inputs[i].type.bytes(); ++next)
          append_bytes(bytes, all.at(next % all.count())[i].bytes());
        rows[row].push_back(Tensor::from_bytes(inputs[i].type, std::move(bytes)));
      }
    }
    return quant::samples_from(rows);
  }

  double decibels(const Graph& wanted, const Graph& found, const Samples& samples) const {
    if (wanted.types(wanted.outputs) != found.types(found.outputs))
      unsupported("its outputs follow the shapes in another way where those are small");
    return quant::worst_decibels(quant::compare(wanted, found, samples, machine_));
  }

  void expect_same_results(const Bytes& file, const Shape& extents) {
    constexpr double kSameDb = 30;
    Graph wanted = graph_at(extents, false);
    passes::to_onnx_form(wanted);
    wanted = read_at(onnx::write(wanted, storage_of(built_)), extents);
    const Samples sample = quant::samples_from({quant::random_inputs(wanted)});
    if (decibels(wanted, read_at(file, extents), sample) < kSameDb)
      unsupported("its results follow the shapes in another way where those are small");
  }

  /// At the shapes of the samples, the file must have the accuracy that is reported. At others, its
  /// ranges must not be far off.
  void expect_accuracy(const Bytes& file) {
    constexpr double kSlackDb = 1, kSlackElsewhereDb = 10, kEnoughDb = 30;
    const Graph source = graph_at(own_, false);
    const Samples samples = samples_for(source, 8);
    const Graph fixed = pipeline::read_back(built_.package().graph, quant::Dialect::Qdq, true);
    const double reported = decibels(source, fixed, samples);
    if (decibels(source, read_at(file, own_), samples) < reported - kSlackDb)
      unsupported("a table for longer inputs would lose accuracy");
    std::vector<Shape> probes{near_[1]};
    // Two long axes would make that probe too slow.
    if (std::ranges::count_if(axes_, std::not_fn(&OpenAxis::is_batch)) == 1) probes.push_back(far_);
    for (const Shape& extents : probes) {
      const Graph wanted = graph_at(extents, false);
      const double found = decibels(wanted, read_at(file, extents), samples_for(wanted, 2));
      if (found < std::min(reported - kSlackElsewhereDb, kEnoughDb))
        unsupported("its SQNR falls to {:.1f} dB at other shapes than the samples'", found);
    }
  }

  const Built& built_;
  std::vector<OpenAxis> axes_;
  Options options_;
  quant::Machine machine_;
  // Each of these shapes has an extent for each of the axes.
  Shape own_, least_, limits_;
  Shape far_;  ///< The lengths are at their limits, and batches are small.
  std::array<Shape, 3> near_;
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
      Prober prober(built, axes);
      Bytes bytes = prober.file();
      if (!loss.empty()) built.context.note("only the batch stays open in the file, since " + loss);
      built.context.note("the file takes " + prober.limits_text());
      return bytes;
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
