#include "api/building/samples.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "api/building/build.hpp"
#include "data/samples/warnings.hpp"
#include "graph/state.hpp"
#include "runtime/shapes.hpp"

namespace tg::api {
namespace {

/// The cache for each set of images that is read more than once holds some 850 images of 224 x 224.
constexpr int64_t kImageCacheBytes = 128 << 20;

/// How the samples' pixels are prepared. With a camera input, the model normalises them.
Preprocessing sample_preprocessing(const Options& options) {
  Preprocessing preprocessing = options.preprocessing;
  if (options.camera) preprocessing.mean.clear(), preprocessing.deviation.clear();
  return preprocessing;
}

std::string shapes_of(const std::vector<TensorSpec>& ports) {
  std::vector<std::string> names;
  std::vector<Shape> shapes;
  for (const TensorSpec& port : ports)
    names.push_back(port.name), shapes.push_back(port.type.shape);
  return shapes_text(names, shapes);
}

/// Labels are for the samples as they came.
void drop_labels(Options& options) {
  options.labels_path.clear();
  options.classes_path.clear();
  options.anchors_path.clear();
  options.metric.clear();
  options.custom_metric.reset();
  options.quantising.max_drop.reset();
}

void pad(const LoadedModel& loaded, Data& data) {
  const std::vector<TensorSpec> ports = input_specs(loaded.model.graph);
  bool has_padded = false;
  for (NamedArray& named : data.arrays) {
    const auto port = std::ranges::find_if(ports, [&](const TensorSpec& one) {
      return find_array(data.arrays, one.name, ports.size()) == &named.array;
    });
    if (port == ports.end()) continue;
    const ArrayView& array = named.array;
    TensorType bucket{array.type.dtype, port->type.shape, port->type.quant};
    if (array.type.rank() == bucket.rank() + 1) {
      bucket.shape.insert(bucket.shape.begin(), array.type.shape[0]);
      if (bucket.quant && bucket.quant->is_per_axis()) ++bucket.quant->axis;
    } else if (array.type.rank() == bucket.rank() && bucket.rank() > 0 && bucket.shape[0] == 1) {
      bucket.shape[0] = array.type.shape[0];
    }
    if (array.type.shape == bucket.shape || !fits_within(array.type.shape, bucket.shape)) continue;
    if (bucket.dtype != port->type.dtype &&
        (bucket.quant || loaded.options.preprocessing.normalises())) {
      bad_input("--bucket needs {} data for input {}, since a zero of its {} is no real zero",
                dtype_name(port->type.dtype), quote(port->name), dtype_name(bucket.dtype));
    }
    const Tensor padded = Tensor::zeros({bucket.dtype, bucket.shape});
    pad_into(bucket, array.type.shape, array.bytes(), *padded.storage);
    named.array = padded;
    has_padded = true;
  }
  if (has_padded) {
    loaded.context.note(fmt::format(
        "the input is padded with zeros to {}; the outputs are those for that shape, and have its "
        "sizes",
        shapes_of(ports)));
  }
}

std::optional<Samples> samples_for(const LoadedModel& loaded, const std::string& path, Data data,
                                   int64_t cache_bytes, bool may_be_stream) {
  if (path.empty()) return std::nullopt;
  const Succession succession = !has_state(loaded.model.graph) ? Succession::None
                                : may_be_stream                ? Succession::Stream
                                                               : Succession::Sequences;
  cut_windows(data.arrays, input_specs(loaded.model.graph), loaded.windows);
  return in_context([&] { return printable(path); },
                    [&] {
                      return Samples(std::move(data), input_specs(loaded.model.graph),
                                     sample_preprocessing(loaded.options), cache_bytes, succession);
                    });
}

/// Quantises the model at the shapes that the calibration samples have, if it takes those.
bool calibrate_at_their_shape(LoadedModel& loaded, const Data& calibration) {
  Options theirs = quiet(loaded.options);
  theirs.shapes.clear();
  if (loaded.samples.validation) theirs.validation_path.clear(), drop_labels(theirs);
  Purpose purpose = loaded.purpose;
  purpose.input_path.clear();
  purpose.dialect = pipeline::dialect_for(loaded.model.target, purpose.dialect);
  LoadedModel reference;
  try {
    reference = load(loaded.path, theirs, purpose);
    samples_for(reference, theirs.calibration_path, calibration, 0, false);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return false;
  }
  const std::vector<TensorSpec> ports = input_specs(reference.model.graph);
  const auto rank_of = [](const TensorSpec& port) { return port.type.rank(); };
  if (!std::ranges::equal(ports, input_specs(loaded.model.graph), {}, rank_of, rank_of))
    return false;
  reference.family = loaded.family;
  const Built built = convert(std::move(reference), Quantisation::Required);
  loaded.context.warn(fmt::format(
      "the model is calibrated at the samples' shape, {}. Other shapes take over its scales and "
      "weights, and are judged on those samples cut or repeated to fit",
      shapes_of(ports)));
  for (const std::string& warning : built.context.warnings) loaded.context.warn(warning);
  return true;
}

void check_preprocessing(LoadedModel& loaded) {
  const Preprocessing wanted = sample_preprocessing(loaded.options);
  const PixelInput* pixels = nullptr;
  for (const std::optional<Samples>* samples :
       {&loaded.samples.input, &loaded.samples.calibration, &loaded.samples.validation}) {
    for (size_t i = 0; *samples && i < loaded.model.graph.inputs.size(); ++i) {
      if ((*samples)->pixel_input(i)) pixels = (*samples)->pixel_input(i);
    }
  }
  if (!pixels && wanted != Preprocessing()) {
    bad_input(
        "the preprocessing flags apply to nothing here. They are for image files; --mean "
        "and --std are also for uint8 arrays of pixels, and for --camera");
  }
  if (pixels && pixels->warning()) loaded.context.warn(*pixels->warning());
  const auto is_small = [](double number) { return std::abs(number) < 1; };
  const std::vector<double>& deviation = loaded.options.preprocessing.deviation;
  if (!deviation.empty() && std::ranges::all_of(deviation, is_small)) {
    loaded.context.warn(
        "--mean and --std are for pixels from 0 to 255; multiply figures for 0 to 1 by 255");
  }
}

void describe_sound(const LoadedModel& loaded, const Samples& samples, const std::string& path) {
  if (samples.sound_rate() == 0) return;
  std::string text =
      fmt::format("{}: taking {} of {} at {} Hz, which must be the model's rate", printable(path),
                  count_text(samples.count(), "frame"),
                  count_text(samples.files()->count(), "file"), samples.sound_rate());
  if (samples.dropped_sound() > 0) {
    text += fmt::format(". The {} after the last whole frames are dropped",
                        count_text(samples.dropped_sound(), "number"));
  }
  loaded.context.note(text);
}

void survey(LoadedModel& loaded, const std::optional<Samples>& samples, const std::string& path) {
  if (!samples) return;
  describe_sound(loaded, *samples, path);
  in_context(
      [&] { return printable(path); },
      [&] { require_full_window(*samples, input_specs(loaded.model.graph), loaded.windows); });
  const auto progress = std::bind_front(loaded.context.progress, "Reading samples");
  for (const std::string& text :
       sample_warnings(*samples, input_specs(loaded.model.graph), progress))
    loaded.context.warn(printable(path) + ": " + text);
}

}  // namespace

Data read_samples(const std::string& path, const Inputs& inputs) {
  return path.empty() ? Data() : read_data(path, inputs.context.note, inputs.options.arrays);
}

void take_input(LoadedModel& loaded, Data data) {
  if (loaded.options.pad_to_bucket) loaded.naming_file([&] { pad(loaded, data); });
  const Options& options = loaded.options;
  const bool is_stream =
      options.keep_state.value_or(!options.state.empty() || !options.stream.empty());
  loaded.samples.input =
      samples_for(loaded, loaded.purpose.input_path, std::move(data), 0, is_stream);
  if (loaded.samples.input)
    describe_sound(loaded, *loaded.samples.input, loaded.purpose.input_path);
}

void take_samples(LoadedModel& loaded, bool may_refit) {
  if (std::exchange(loaded.has_samples, true)) return;
  Options& options = loaded.options;
  quant::SampleSets& own = loaded.samples;
  quant::SampleSets& shared = loaded.family->samples;
  const Data calibration = loaded.calibration ? *std::exchange(loaded.calibration, std::nullopt)
                                              : read_samples(options.calibration_path, loaded);
  // Unless --shape, an input or another shape has set the model's shapes, the calibration samples
  // have.
  const bool may_differ = may_refit && !loaded.bundle && options.cut_inputs.empty() &&
                          (!options.shapes.empty() || own.input || shared.calibration);
  std::exception_ptr refusal;
  const auto attempt = [&](const std::string& path, Data data) -> std::optional<Samples> {
    try {
      return samples_for(loaded, path, std::move(data), kImageCacheBytes,
                         is_streaming(loaded.model.graph));
    } catch (const Error& error) {
      if (!may_differ || error.kind() != ErrorKind::BadInput) throw;
      if (!refusal) refusal = std::current_exception();
      return std::nullopt;
    }
  };
  own.calibration = attempt(options.calibration_path, calibration);
  own.validation = attempt(options.validation_path, read_samples(options.validation_path, loaded));
  if (!shared.calibration) {
    if (!refusal) {
      check_preprocessing(loaded);
      survey(loaded, own.calibration, options.calibration_path);
      survey(loaded, own.validation, options.validation_path);
      shared.calibration = own.calibration;
      if (own.validation) shared.validation = own.validation;
    } else if (own.calibration || options.calibration_path.empty()) {
      if (!shared.validation) std::rethrow_exception(refusal);
    } else if (!calibrate_at_their_shape(loaded, calibration)) {
      std::rethrow_exception(refusal);
    }
  }
  if (!refusal) return;
  const std::vector<TensorSpec> ports = input_specs(loaded.model.graph);
  if (!own.validation) drop_labels(options);
  if (!own.calibration && shared.calibration)
    own.calibration = quant::refitted(*shared.calibration, ports);
  if (!own.validation && shared.validation)
    own.validation = quant::refitted(*shared.validation, ports);
}

}  // namespace tg::api
