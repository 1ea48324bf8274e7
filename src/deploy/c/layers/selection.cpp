// The layers that choose elements or boxes by their values.
#include "deploy/c/layers/elements.hpp"
#include "deploy/c/layers/layers.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/detections.hpp"
#include "graph/ops/non_max_suppression.hpp"
#include "graph/ops/non_zero.hpp"
#include "graph/ops/top_k.hpp"

namespace tg::c {
namespace {

/// Visits each line along an axis, with its start in the input and in an output that has `kept`
/// elements there.
void for_each_choice(
    Layer& layer, int64_t axis, int64_t kept,
    const std::function<void(const Indices&, int64_t extent, int64_t step)>& body) {
  const std::array parts = around_axis(layer.in().shape, axis);
  const int64_t step = parts[2];
  layer.loops({parts[0], step}, {{{parts[1] * step, 1}}, {{kept * step, 1}}},
              [&](const Indices& at) { body(at, parts[1], step); });
}

void write_arg_max(Layer& layer, const ops::ArgMax& op) {
  // The reference compares uint64 as int64.
  const DType dtype = layer.in().dtype == DType::U64 ? DType::I64 : layer.in().dtype;
  for_each_choice(layer, op.axis, 1, [&](const Indices& at, int64_t extent, int64_t step) {
    layer.line("int32_t best = 0;");
    layer.line("{0} most = ({0}){1}[{2}];", type_name(dtype), layer.x(), at[0]);
    layer.loop(extent, [&](const std::string& i) {
      layer.line("const {0} value = ({0}){1}[{2} + {3} * {4}];", type_name(dtype), layer.x(), at[0],
                 i, step);
      layer.line("if (value > most) most = value, best = {};", i);
    });
    layer.line("{}[{}] = best;", layer.y(), at[1]);
  });
}

Fields ranking_fields(Layer& layer, int64_t count) {
  return {{"keys", layer.scratch(DType::I64, count)}, {"heap", layer.scratch(DType::I32, count)}};
}

void write_top_k(Layer& layer, const ops::TopK& op) {
  const DType dtype = layer.in().dtype;
  const char* key = is_float(dtype)       ? "tg_real_key({})"
                    : dtype == DType::U64 ? "((int64_t){} ^ INT64_MIN)"
                                          : "(int64_t){}";
  layer.unit.use("tg_ranking.h");
  for_each_choice(layer, op.axis, op.count, [&](const Indices& at, int64_t extent, int64_t step) {
    const std::string ranking = layer.record("tg_ranking", ranking_fields(layer, extent), false);
    const auto element = [&](const std::string& index) {
      return fmt::format("{}[{} + {} * {}]", layer.x(), at[0], index, step);
    };
    layer.loop(extent, [&](const std::string& i) {
      layer.line("tg_rank({}, {}, {}{});", ranking, i, op.largest ? "" : "~",
                 fmt::format(fmt::runtime(key), element(i)));
    });
    layer.loops({op.count}, {{{step}, at[1]}}, [&](const Indices& to) {
      layer.line("const int32_t best = tg_take_best({});", ranking);
      layer.line("{}[{}] = {};", layer.y(0), to[0], element("best"));
      layer.line("{}[{}] = best;", layer.y(1), to[0]);
    });
  });
}

void clear_output(Layer& layer, size_t index) {
  if (const int64_t bytes = layer.out(index).bytes(); bytes > 0)
    layer.line("memset({}, 0, {});", layer.y(index), bytes);
}

/// Stores an integer as element `at` of an output.
void put_integer(Layer& layer, size_t output, const std::string& at, const std::string& value) {
  layer.line("{}[{}] = {};", layer.y(output), at, Element{layer.out(output)}.from_integer(value));
}

void write_non_zero(Layer& layer) {
  clear_output(layer, 0);
  layer.line("int32_t count = 0;");
  layer.loop(layer.in().elements(), [&](const std::string& i) {
    layer.block(fmt::format("if ({}[{}])", layer.x(), i),
                [&] { put_integer(layer, 0, "count++", i); });
  });
  put_integer(layer, 1, "0", "count");
}

void write_suppression(Layer& layer, const ops::NonMaxSuppression& op) {
  const Shape& shape = layer.in(1).shape;
  layer.unit.use("tg_boxes.h");
  const std::string corners = layer.record("tg_reals", reals_fields(layer, layer.input(0)), false);
  const std::string scores = layer.record("tg_reals", reals_fields(layer, layer.input(1)), false);
  const std::string ranking = layer.record("tg_ranking", ranking_fields(layer, shape[2]), false);
  const std::string record =
      layer.record("tg_suppression", {{"images", shape[0]},
                                      {"classes", shape[1]},
                                      {"boxes", shape[2]},
                                      {"most", op.most},
                                      {"iou_threshold", op.iou_threshold},
                                      {"score_threshold", op.score_threshold}});
  const std::string kept = layer.scratch(DType::F32, 4 * op.most);
  const std::string rows = layer.scratch(DType::I32, layer.out().elements());
  layer.line("const int32_t count = tg_suppress({}, {}, {}, {}, {}, {});", record, corners, scores,
             ranking, kept, rows);
  layer.loop(layer.out().elements(), [&](const std::string& i) {
    put_integer(layer, 0, i, fmt::format("{0} < 3 * count ? {1}[{0}] : 0", i, rows));
  });
  put_integer(layer, 1, "0", "count");
}

void write_detections(Layer& layer, const ops::Detections& op) {
  const Shape& offsets = layer.in(0).shape;
  for (size_t i = 0; i < layer.node.outputs.size(); ++i) clear_output(layer, i);
  layer.unit.use("tg_boxes.h");
  const std::string record = layer.record(
      "tg_detector",
      {{"boxes", offsets[1]},
       {"offset_step", offsets[2]},
       {"score_step", layer.in(1).shape[2]},
       {"classes", op.classes},
       {"most", op.most},
       {"is_per_class", op.is_per_class},
       {"most_per_class", op.is_per_class ? op.most_per_class : 0},
       {"classes_per_box", op.classes_per_box},
       {"score_threshold", op.score_threshold},
       {"iou_threshold", op.iou_threshold},
       {"divisors", fmt::format("{{{}, {}, {}, {}}}", Literal(op.y_scale), Literal(op.x_scale),
                                Literal(op.height_scale), Literal(op.width_scale))},
       {"offsets", reals_fields(layer, layer.input(0))},
       {"scores", reals_fields(layer, layer.input(1))},
       {"anchors", reals_fields(layer, layer.input(2))},
       {"corners", layer.y(0)},
       {"labels", layer.y(1)},
       {"confidences", layer.y(2)},
       {"count", layer.y(3)},
       {"ranking", ranking_fields(layer, std::max(offsets[1], op.classes))},
       {"kept", layer.scratch(DType::F32, 4 * op.most)},
       {"kept_indices", layer.scratch(DType::I32, op.most)}},
      false);
  layer.line("tg_detect({});", record);
}

}  // namespace

bool write_selection(Layer& layer) {
  const Node& node = layer.node;
  if (const auto* arg_max = node.as<ops::ArgMax>()) {
    write_arg_max(layer, *arg_max);
  } else if (const auto* top_k = node.as<ops::TopK>()) {
    write_top_k(layer, *top_k);
  } else if (node.as<ops::NonZero>()) {
    write_non_zero(layer);
  } else if (const auto* suppression = node.as<ops::NonMaxSuppression>()) {
    write_suppression(layer, *suppression);
  } else if (const auto* detections = node.as<ops::Detections>()) {
    write_detections(layer, *detections);
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::c
