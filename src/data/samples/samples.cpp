#include "data/samples/samples.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "data/samples/image_set.hpp"

namespace tg {
namespace {

std::vector<TensorSpec> ports(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<TensorSpec> found;
  for (const ValueId id : ids)
    found.push_back({graph.values[id].name, graph.type(id), graph.values[id].required});
  return found;
}

Shape without_first(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

/// Advice for data whose last three axes are the input's with the channels at the other end.
std::string layout_hint(const Shape& found, const Shape& wanted) {
  if (found.size() < 3 || wanted.size() < 3) return "";
  const Shape have(found.end() - 3, found.end());
  const Shape want(wanted.end() - 3, wanted.end());
  if (have == want) return "";
  if (want == Shape{have[2], have[0], have[1]}) {
    return ". The data looks channels last (NHWC) and the model channels first (NCHW): use "
           "numpy.moveaxis(x, -1, -3)";
  }
  if (want == Shape{have[1], have[2], have[0]}) {
    return ". The data looks channels first (NCHW) and the model channels last (NHWC): use "
           "numpy.moveaxis(x, -3, -1)";
  }
  return "";
}

std::string quantisation_hint(const TensorType& type) {
  if (!type.quant) return "";
  return fmt::format(
      ". It is quantised with scale {0} and zero point {1}: for real values x, save "
      "numpy.clip(numpy.round(x / {0}) + {1}, {2}, {3}).astype('{4}')",
      type.quant->scale(), type.quant->zero_point(), lowest(type.dtype), highest(type.dtype),
      dtype_name(type.dtype));
}

Tensor converted(const Tensor& tensor, const TensorType& type) {
  if (tensor.type.dtype == type.dtype) return {type, tensor.storage};
  Tensor result = Tensor::zeros(type);
  if (is_float(tensor.type.dtype) || is_float(type.dtype)) {
    result.set_doubles(tensor.doubles());
  } else {
    result.set_ints(tensor.ints());
  }
  return result;
}

void require_lossless(const Tensor& sample, const TensorType& type) {
  const bool may_round = is_float(sample.type.dtype) && is_float(type.dtype);
  const std::vector<double> before = sample.doubles();
  const std::vector<double> after = converted(sample, type).doubles();
  for (size_t i = 0; i < before.size(); ++i) {
    if (may_round ? std::isfinite(before[i]) == std::isfinite(after[i]) : before[i] == after[i]) {
      continue;
    }
    bad_input("takes {}, which cannot hold the value {} of the {} data{}", dtype_name(type.dtype),
              before[i], dtype_name(sample.type.dtype), quantisation_hint(type));
  }
}

[[noreturn]] void refuse_missing(const std::vector<NamedArray>& arrays,
                                 const std::vector<TensorSpec>& inputs) {
  std::vector<std::string> missing;
  for (const TensorSpec& input : inputs) {
    if (!find_array(arrays, input.name, inputs.size())) missing.push_back(quote(input.name));
  }
  std::vector<std::string> present;
  for (const NamedArray& array : arrays) {
    present.push_back(array.name.empty() ? "one unnamed array" : quote(array.name));
  }
  bad_input("the data has no array for input {}; it holds {}. Save an .npz keyed by input name",
            join(missing, ", "), present.empty() ? "nothing" : join(present, ", "));
}

/// The pixels of a uint8 tensor with the size and channels of `layout`, first or last.
Image interleaved(const Tensor& pixels, const ImageLayout& layout) {
  Image image{layout.size, layout.channels, *pixels.storage};
  if (pixels.type.shape.back() == layout.channels) return image;
  const uint8_t* from = pixels.storage->data();
  for (int64_t channel = 0; channel < layout.channels; ++channel) {
    for (int64_t i = 0; i < layout.size.pixels(); ++i)
      image.bytes[i * layout.channels + channel] = *from++;
  }
  return image;
}

}  // namespace

std::vector<TensorSpec> input_specs(const Graph& graph) { return ports(graph, graph.inputs); }
std::vector<TensorSpec> output_specs(const Graph& graph) { return ports(graph, graph.outputs); }

const ArrayView* find_array(const std::vector<NamedArray>& arrays, const std::string& name,
                            size_t input_count) {
  for (const NamedArray& array : arrays) {
    if (array.name == name) return &array.array;
  }
  return arrays.size() == 1 && input_count == 1 ? &arrays[0].array : nullptr;
}

Tensor Samples::Feed::sample(int64_t index) const {
  return array.part(type.shape, layout == Layout::Shared ? 0 : index);
}

Samples::Feed Samples::make_feed(const ArrayView& array, const TensorType& type) {
  const Shape& found = array.type.shape;
  Feed feed{type, array, Layout::Shared};
  if (found != type.shape) {
    const bool leading_one = type.rank() > 0 && type.shape[0] == 1;
    if (!found.empty() && without_first(found) == type.shape) {
      feed.layout = Layout::ExtraAxis;
    } else if (!found.empty() && leading_one && without_first(found) == without_first(type.shape)) {
      feed.layout = Layout::LeadingAxis;
    } else {
      bad_input("has shape {}, but the data has shape {}{}", list_text(type.shape),
                list_text(found), layout_hint(found, type.shape));
    }
  }
  if (feed.count() == 0) bad_input("the data has shape {}, so no samples", list_text(found));
  if (array.type.dtype == type.dtype) return feed;
  if (type.quant && is_float(array.type.dtype)) {
    bad_input("takes {}, but the data is {}{}", dtype_name(type.dtype),
              dtype_name(array.type.dtype), quantisation_hint(type));
  }
  for (int64_t index = 0; index < feed.count(); ++index) require_lossless(feed.sample(index), type);
  return feed;
}

Samples::Feed Samples::make_pixel_feed(const ArrayView& array, const TensorType& type,
                                       const Preprocessing& preprocessing) {
  PixelInput pixels(type, preprocessing);
  const auto [size, channels, is_channels_first] = pixels.layout();
  const Shape& found = array.type.shape;
  Shape stored = type.shape;
  for (const Shape& form :
       {Shape{size.height, size.width, channels}, Shape{channels, size.height, size.width},
        channels == 1 ? Shape{size.height, size.width} : type.shape}) {
    if (found.size() < form.size() || !std::equal(form.rbegin(), form.rend(), found.rbegin()))
      continue;
    stored = form;
    if (form.size() == 3 && found.size() > 3 && type.rank() == 4) stored.insert(stored.begin(), 1);
    break;
  }
  Feed feed = make_feed(array, {DType::U8, stored});
  // Where the input has a batch axis, so have the outputs, and N takes its place.
  if (feed.layout == Layout::ExtraAxis && array.type.rank() <= type.rank() && type.shape[0] == 1)
    feed.layout = Layout::LeadingAxis;
  feed.pixels = std::move(pixels);
  return feed;
}

Samples::Samples(std::vector<NamedArray> arrays, const std::vector<TensorSpec>& inputs)
    : Samples(Data{std::move(arrays)}, inputs, {}, 0) {}

Samples::Samples(Data data, const std::vector<TensorSpec>& inputs,
                 const Preprocessing& preprocessing, int64_t cache_bytes)
    : normalises_(preprocessing.normalises()) {
  if (data.images.count() == 0) {
    take_arrays(data.arrays, inputs, preprocessing);
    return;
  }
  if (inputs.size() != 1) {
    bad_input(
        "images serve a model with one input, but this has {}; save an .npz keyed by input name",
        inputs.size());
  }
  const TensorType& type = inputs[0].type;
  count_ = data.images.count();
  if (data.is_folder)
    layout_ = type.rank() > 0 && type.shape[0] == 1 ? Layout::LeadingAxis : Layout::ExtraAxis;
  images_ = in_context([&] { return "input " + quote(inputs[0].name); },
                       [&] {
                         return std::make_shared<ImageSet>(std::move(data.images), type,
                                                           preprocessing, cache_bytes);
                       });
}

void Samples::take_arrays(const std::vector<NamedArray>& arrays,
                          const std::vector<TensorSpec>& inputs,
                          const Preprocessing& preprocessing) {
  const TensorSpec* counted = nullptr;
  for (const TensorSpec& input : inputs) {
    const ArrayView* array = find_array(arrays, input.name, inputs.size());
    if (!array) refuse_missing(arrays, inputs);
    const bool is_pixels = normalises_ && array->type.dtype == DType::U8 &&
                           input.type.dtype != DType::U8 && image_layout(input.type.shape);
    const Feed& feed = feeds_.emplace_back(
        in_context([&] { return "input " + quote(input.name); },
                   [&] {
                     return is_pixels ? make_pixel_feed(*array, input.type, preprocessing)
                                      : make_feed(*array, input.type);
                   }));
    if (feed.layout == Layout::Shared) continue;
    if (counted && feed.count() != count_) {
      bad_input("the data has {} samples for input {}, but {} for input {}", count_,
                quote(counted->name), feed.count(), quote(input.name));
    }
    counted = &input;
    count_ = feed.count();
    layout_ = std::max(layout_, feed.layout);
  }
}

std::vector<Tensor> Samples::at(int64_t index) const {
  if (images_) return {images_->at(row(index))};
  std::vector<Tensor> tensors;
  for (const Feed& feed : feeds_) {
    const Tensor stored = feed.sample(row(index));
    tensors.push_back(feed.pixels ? feed.pixels->convert(interleaved(stored, feed.pixels->layout()))
                                  : converted(stored, feed.type));
  }
  return tensors;
}

Samples Samples::subset(std::span<const int64_t> indices) const {
  TG_ASSERT(!indices.empty());
  Samples part = *this;
  part.chosen_.clear();
  for (const int64_t index : indices) part.chosen_.push_back(row(index));
  return part;
}

int64_t Samples::row(int64_t index) const {
  TG_ASSERT(index >= 0 && index < count());
  return chosen_.empty() ? index : chosen_[index];
}

std::string Samples::name(int64_t index) const {
  return images_ ? quote(files()->names[row(index)])
                 : fmt::format("the sample at index {}", row(index));
}

const FileList* Samples::files() const { return images_ ? &images_->files() : nullptr; }

std::optional<Framing> Samples::placement(int64_t index) const {
  return images_ ? std::optional(images_->placement(row(index))) : std::nullopt;
}

const PixelInput* Samples::pixel_input(size_t input) const {
  if (images_) return &images_->input();
  return feeds_[input].pixels ? &*feeds_[input].pixels : nullptr;
}

std::vector<NamedArray> Samples::collect(
    const std::vector<TensorSpec>& outputs,
    const std::vector<std::vector<Tensor>>& results_by_sample) const {
  TG_ASSERT(std::ssize(results_by_sample) == count());
  std::vector<NamedArray> arrays;
  for (size_t i = 0; i < outputs.size(); ++i) {
    TensorType type{outputs[i].type.dtype, results_by_sample[0][i].type.shape};
    const auto differs = [&](const std::vector<Tensor>& results) {
      return results[i].type.shape != type.shape;
    };
    if (std::any_of(results_by_sample.begin(), results_by_sample.end(), differs)) {
      for (int64_t sample = 0; sample < count(); ++sample) {
        arrays.push_back(
            {fmt::format("{}/{}", outputs[i].name, sample), results_by_sample[sample][i]});
      }
      continue;
    }
    if (layout_ == Layout::LeadingAxis && type.rank() > 0 && type.shape[0] == 1 &&
        outputs[i].type.shape[0] == 1) {
      type.shape[0] = count();
    } else if (layout_ != Layout::Shared) {
      type.shape.insert(type.shape.begin(), count());
    }
    Bytes bytes;
    bytes.reserve(type.bytes());
    for (const std::vector<Tensor>& results : results_by_sample) {
      append_bytes(bytes, results[i].bytes());
    }
    arrays.push_back({outputs[i].name, Tensor::from_bytes(std::move(type), std::move(bytes))});
  }
  return arrays;
}

}  // namespace tg
