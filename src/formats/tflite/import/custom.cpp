#include <flatbuffers/flexbuffers.h>

#include "formats/tflite/import/importer.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/detections.hpp"
#include "graph/ops/rules.hpp"

namespace tg::tflite {
namespace {

/// The numbers in a FlexBuffer map, by name.
class NamedNumbers {
 public:
  explicit NamedNumbers(ByteSpan options) {
    // The copy is aligned, and its zeros end any key that lacks its own end.
    Bytes bytes(options.begin(), options.end());
    bytes.resize(options.size() + sizeof(int64_t));
    std::vector<uint8_t> verified;
    if (!flexbuffers::VerifyBuffer(bytes.data(), options.size(), &verified))
      bad_input("its options are damaged");
    const flexbuffers::Map map = flexbuffers::GetRoot(bytes.data(), options.size()).AsMap();
    const flexbuffers::TypedVector keys = map.Keys();
    constexpr size_t kMostKeys = 64;
    if (keys.size() != map.size() || keys.size() > kMostKeys) bad_input("its options are damaged");
    for (size_t i = 0; i < keys.size(); ++i) {
      const flexbuffers::Reference value = map.Values()[i];
      if (value.IsNumeric() || value.IsBool()) numbers_[keys[i].AsKey()] = value.AsDouble();
    }
  }

  float real(const std::string& name, std::optional<float> fallback = {}) const {
    const auto found = numbers_.find(name);
    if (found != numbers_.end()) return static_cast<float>(found->second);
    if (!fallback) bad_input("its options lack {}", name);
    return *fallback;
  }

  int64_t whole(const std::string& name, std::optional<float> fallback = {}) const {
    const float value = real(name, fallback);
    if (!(value >= 0 && value <= 0x1p24F)) bad_input("its {} is {}", name, value);
    return static_cast<int64_t>(value);
  }

 private:
  std::map<std::string, double> numbers_;
};

void detections(Importer& in) {
  const NamedNumbers options(in.surroundings().custom_options(in.source()));
  ops::Detections op;
  op.classes = options.whole("num_classes");
  op.most = options.whole("max_detections");
  op.is_per_class = options.whole("use_regular_nms", 0) != 0;
  op.most_per_class = options.whole("detections_per_class", 100);
  op.classes_per_box = options.whole("max_classes_per_detection");
  op.score_threshold = options.real("nms_score_threshold");
  op.iou_threshold = options.real("nms_iou_threshold");
  op.y_scale = options.real("y_scale");
  op.x_scale = options.real("x_scale");
  op.height_scale = options.real("h_scale");
  op.width_scale = options.real("w_scale");
  const std::vector<ValueId> operands{in.input(0), in.input(1), in.input(2)};
  const std::vector<TensorType> types = in.graph().types(operands);
  if (const auto why = op.obstacle(types, op.infer(types))) unsupported("{}", *why);
  for (const ValueId result : in.add_many(op, operands)) in.finish_as(result);
}

/// MediaPipe's. Its options are int32s: the padding mode, the strides along x and y, and in later
/// files an activation.
void transposed_conv_with_bias(Importer& in) {
  constexpr int32_t kSame = 1;
  constexpr int32_t kValid = 2;
  const ByteSpan options = in.surroundings().custom_options(in.source());
  if (options.size() < 12) bad_input("its options have {} bytes, expected 12", options.size());
  const auto word = [&](size_t index) { return load<int32_t>(&options[4 * index]); };
  if (options.size() >= 16 && word(3) != 0) unsupported("it has a fused activation");
  ops::expect_range("padding mode", word(0), kSame, kValid);
  ops::expect_rank("input", in.input_type(0), 4);
  ops::expect_rank("weight tensor", in.input_type(1), 4);
  ops::ConvTranspose op;
  op.window = {{word(2)}, {word(1)}};
  op.window.verify();
  const fb::Padding mode = word(0) == kSame ? fb::Padding::SAME : fb::Padding::VALID;
  // The kernel crops by what a forward convolution would add to the input, not to the output.
  for (const int axis : {1, 2}) {
    ops::WindowAxis& along = axis == 1 ? op.window.y : op.window.x;
    along = with_padding(along, mode, in.input_type(0).shape[axis], in.input_type(1).shape[axis]);
  }
  in.finish(op, {in.input(0), in.input(1), in.input(2)});
}

}  // namespace

bool import_custom(Importer& in, std::string_view name) {
  if (name == kDetectionPostProcess) {
    detections(in);
  } else if (name == "Convolution2DTransposeBias") {
    transposed_conv_with_bias(in);
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::tflite
