#include "data/samples/samples.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "data/samples/audio.hpp"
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

bool have_one_shape(std::span<const Tensor> parts) {
  return std::ranges::all_of(
      parts, [&](const Tensor& part) { return part.type.shape == parts[0].type.shape; });
}

/// Joins tensors of one shape along a new first axis or, if allowed, along a first axis of 1.
Tensor stacked(std::span<const Tensor> parts, bool may_use_first_axis) {
  TensorType type{parts[0].type.dtype, parts[0].type.shape};
  if (!may_use_first_axis || type.shape[0] != 1) type.shape.insert(type.shape.begin(), 1);
  type.shape[0] = std::ssize(parts);
  Bytes bytes;
  bytes.reserve(type.bytes());
  for (const Tensor& part : parts) append_bytes(bytes, part.bytes());
  return Tensor::from_bytes(std::move(type), std::move(bytes));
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

Samples::Feed Samples::make_feed(const ArrayView& array, const TensorType& type,
                                 bool takes_sequences) {
  const Shape& found = array.type.shape;
  Feed feed{type, array, Layout::Shared};
  if (found != type.shape) {
    const bool leading_one = type.rank() > 0 && type.shape[0] == 1;
    const auto layout_after = [&](size_t axes) {
      if (found.size() < axes) return Layout::Shared;
      const Shape rest(found.begin() + static_cast<int64_t>(axes), found.end());
      if (rest == type.shape) return Layout::ExtraAxis;
      return leading_one && rest == without_first(type.shape) ? Layout::LeadingAxis
                                                              : Layout::Shared;
    };
    feed.layout = layout_after(1);
    if (feed.layout == Layout::Shared && takes_sequences && found.size() > 1) {
      feed.layout = layout_after(2);
      feed.steps = found[1];
    }
    if (feed.layout == Layout::Shared) {
      bad_input("has shape {}, but the data has shape {}{}", list_text(type.shape),
                list_text(found), layout_hint(found, type.shape));
    }
  }
  if (feed.count() == 0 || (type.elements() > 0 && array.type.elements() == 0))
    bad_input("the data has shape {}, so no samples", list_text(found));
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
                 const Preprocessing& preprocessing, int64_t cache_bytes, Succession succession)
    : normalises_(preprocessing.normalises()) {
  if (data.sounds.count() > 0) {
    take_sounds(std::move(data), inputs);
    if (succession == Succession::None && sequence_count() == count_) starts_.reset();
  } else if (data.images.count() > 0) {
    take_images(std::move(data), inputs, preprocessing, cache_bytes);
  } else {
    take_arrays(data.arrays, inputs, preprocessing, succession != Succession::None);
  }
  if (!starts_ && succession == Succession::Stream)
    starts_ = std::make_shared<std::vector<int64_t>>(1, 0);
}

void Samples::take_sounds(Data data, const std::vector<TensorSpec>& inputs) {
  const auto takes_rate = [](const TensorSpec& input) {
    return input.type.elements() == 1 && byte_width(input.type.dtype) >= 4 &&
           (input.name == "sr" || input.name.ends_with("rate"));
  };
  if (std::ssize(inputs) - std::ranges::count_if(inputs, takes_rate) != 1) {
    bad_input(
        "WAV files serve a model with one input, but this has {}. Pair any state with --state, or "
        "save an .npz keyed by input name",
        inputs.size());
  }
  const TensorSpec& input = *std::ranges::find_if_not(inputs, takes_rate);
  if (!takes_sound(input.type)) {
    bad_input(
        "input {} is {}, which is not one channel of sound. If the model takes features such as "
        "MFCCs, compute them as was done in training, and save them as an .npy",
        quote(input.name), describe(input.type));
  }
  Recordings recordings = read_recordings(data.sounds, input.type);
  for (const TensorSpec& one : inputs) {
    feeds_.push_back(takes_rate(one) ? make_feed(Tensor::from_ints({DType::I64, one.type.shape},
                                                                   Shape{recordings.rate}),
                                                 one.type)
                                     : make_feed(recordings.frames, one.type));
  }
  count_ = recordings.frames.type.shape[0];
  if (data.is_folder || count_ > 1)
    layout_ = input.type.shape[0] == 1 ? Layout::LeadingAxis : Layout::ExtraAxis;
  has_sequence_axis_ = data.is_folder;
  sound_rate_ = recordings.rate;
  dropped_sound_ = recordings.dropped;
  starts_ = std::make_shared<std::vector<int64_t>>(std::move(recordings.starts));
  sounds_ = std::make_shared<FileList>(std::move(data.sounds));
}

void Samples::take_images(Data data, const std::vector<TensorSpec>& inputs,
                          const Preprocessing& preprocessing, int64_t cache_bytes) {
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
                          const std::vector<TensorSpec>& inputs, const Preprocessing& preprocessing,
                          bool takes_sequences) {
  const TensorSpec* counted = nullptr;
  int64_t steps = 0;
  for (const TensorSpec& input : inputs) {
    const ArrayView* array = find_array(arrays, input.name, inputs.size());
    if (!array) refuse_missing(arrays, inputs);
    const bool is_pixels = normalises_ && array->type.dtype == DType::U8 &&
                           input.type.dtype != DType::U8 && image_layout(input.type.shape);
    const Feed& feed = feeds_.emplace_back(
        in_context([&] { return "input " + quote(input.name); },
                   [&] {
                     return is_pixels ? make_pixel_feed(*array, input.type, preprocessing)
                                      : make_feed(*array, input.type, takes_sequences);
                   }));
    if (feed.layout == Layout::Shared) continue;
    if (counted && feed.count() != count_) {
      bad_input("the data has {} samples for input {}, but {} for input {}", count_,
                quote(counted->name), feed.count(), quote(input.name));
    }
    if (counted && feed.steps != steps) {
      bad_input("the data has other sequences for input {} than for input {}", quote(input.name),
                quote(counted->name));
    }
    counted = &input;
    steps = feed.steps;
    count_ = feed.count();
    layout_ = std::max(layout_, feed.layout);
  }
  if (steps == 0) return;
  std::vector<int64_t> starts;
  for (int64_t start = 0; start < count_; start += steps) starts.push_back(start);
  starts_ = std::make_shared<std::vector<int64_t>>(std::move(starts));
  has_sequence_axis_ = true;
}

std::vector<Tensor> Samples::at_row(int64_t row) const {
  if (last_rows_) row = (*last_rows_)[row];
  if (images_) return {images_->at(row)};
  std::vector<Tensor> tensors;
  for (const Feed& feed : feeds_) {
    const Tensor stored = feed.sample(row);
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

int64_t Samples::start_of(int64_t sequence) const {
  return !starts_ || sequence == 0     ? sequence
         : sequence < sequence_count() ? (*starts_)[sequence]
                                       : count_;
}

int64_t Samples::sequence_of(int64_t index) const {
  return starts_ ? std::ranges::upper_bound(*starts_, row(index)) - starts_->begin() - 1
                 : row(index);
}

bool Samples::ends_sequence(int64_t index) const {
  return row(index) + 1 == start_of(sequence_of(index) + 1);
}

Samples Samples::last_steps() const {
  std::vector<int64_t> rows;
  for (int64_t next = 1; next <= sequence_count(); ++next) rows.push_back(start_of(next) - 1);
  Samples ends = *this;
  ends.count_ = sequence_count();
  ends.last_rows_ = std::make_shared<std::vector<int64_t>>(std::move(rows));
  ends.starts_.reset();
  ends.chosen_.clear();
  return ends;
}

std::string Samples::name(int64_t index) const {
  if (images_) return quote(files()->names[row(index)]);
  if (!sounds_) return fmt::format("the sample at index {}", row(index));
  return fmt::format("frame {} of {}", row(index) - first_row(index),
                     quote(sounds_->names[sequence_of(index)]));
}

const FileList* Samples::files() const { return images_ ? &images_->files() : sounds_.get(); }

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
    std::vector<Tensor> parts;
    for (const std::vector<Tensor>& results : results_by_sample) parts.push_back(results[i]);
    const Shape& declared = outputs[i].type.shape;
    bool is_leading = layout_ == Layout::LeadingAxis && !declared.empty() && declared[0] == 1;
    if (starts_ && has_sequence_axis_ && have_one_shape(parts)) {
      std::vector<Tensor> sequences;
      for (int64_t one = 0; one < sequence_count(); ++one) {
        sequences.push_back(
            stacked(std::span(parts).subspan(start_of(one), start_of(one + 1) - start_of(one)),
                    is_leading));
      }
      parts = std::move(sequences);
      is_leading = false;
    }
    if (have_one_shape(parts)) {
      arrays.push_back({outputs[i].name,
                        layout_ == Layout::Shared
                            ? Tensor{{parts[0].type.dtype, parts[0].type.shape}, parts[0].storage}
                            : stacked(parts, is_leading)});
      continue;
    }
    for (size_t part = 0; part < parts.size(); ++part)
      arrays.push_back({fmt::format("{}/{}", outputs[i].name, part), parts[part]});
  }
  return arrays;
}

}  // namespace tg
