// How a job's samples meet its model.
#include <algorithm>
#include <cmath>

#include "api/job.hpp"
#include "data/samples/warnings.hpp"
#include "runtime/shapes.hpp"

namespace tg::api {
namespace {

/// For each set of images that is read more than once: some 850 of 224 x 224.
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

}  // namespace

Data Job::read(const std::string& path) const {
  return path.empty()
             ? Data()
             : read_data(path, [&](const std::string& text) { note(text); }, options_.arrays);
}

void Job::pad(Data& data) const {
  const std::vector<TensorSpec> ports = input_specs(package_.graph);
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
    if (bucket.dtype != port->type.dtype && (bucket.quant || options_.preprocessing.normalises())) {
      bad_input("--bucket needs {} data for input {}, since a zero of its {} is no real zero",
                dtype_name(port->type.dtype), quote(port->name), dtype_name(bucket.dtype));
    }
    const Tensor padded = Tensor::zeros({bucket.dtype, bucket.shape});
    pad_into(bucket, array.type.shape, array.bytes(), *padded.storage);
    named.array = padded;
    has_padded = true;
  }
  if (has_padded) {
    note(fmt::format(
        "the input is padded with zeros to {}; the outputs are those for that shape, and have its "
        "sizes",
        shapes_of(ports)));
  }
}

void Job::take_samples(Data calibration, Needs needs) {
  // Otherwise the samples have set the model's shapes.
  const bool may_differ = needs < Needs::Source && !bundle_ && options_.cut_inputs.empty() &&
                          (!options_.shapes.empty() || data_ || family_->calibration);
  std::exception_ptr refusal;
  const auto attempt = [&](const std::string& path, Data data) -> std::optional<Samples> {
    try {
      return bind(path, std::move(data), kImageCacheBytes);
    } catch (const Error& error) {
      if (!may_differ || error.kind() != ErrorKind::BadInput) throw;
      if (!refusal) refusal = std::current_exception();
      return std::nullopt;
    }
  };
  calibration_ = attempt(options_.calibration_path, calibration);
  validation_ = attempt(options_.validation_path, read(options_.validation_path));
  if (!family_->calibration) {
    if (!refusal) {
      check_preprocessing();
      survey(calibration_, options_.calibration_path);
      survey(validation_, options_.validation_path);
      family_->calibration = calibration_;
      if (validation_) family_->validation = validation_;
    } else if (calibration_ || options_.calibration_path.empty()) {
      if (!family_->validation) std::rethrow_exception(refusal);
    } else if (!calibrate_at_their_shape(calibration)) {
      std::rethrow_exception(refusal);
    }
  }
  if (!refusal) return;
  const std::vector<TensorSpec> ports = input_specs(package_.graph);
  if (!validation_) drop_labels(options_);
  if (!calibration_ && family_->calibration)
    calibration_ = quant::refitted(*family_->calibration, ports);
  if (!validation_ && family_->validation)
    validation_ = quant::refitted(*family_->validation, ports);
}

/// Quantises the model at the shapes that the calibration samples have, if it takes those.
bool Job::calibrate_at_their_shape(const Data& calibration) {
  Options theirs = options_;
  theirs.shapes.clear();
  theirs.note = nullptr;
  if (validation_) theirs.validation_path.clear(), drop_labels(theirs);
  std::vector<TensorSpec> ports;
  try {
    const Job reading(path_, "", theirs, Needs::Reading);
    ports = input_specs(reading.package().graph);
    reading.bind(theirs.calibration_path, calibration, 0);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return false;
  }
  const auto rank_of = [](const TensorSpec& port) { return port.type.rank(); };
  if (!std::ranges::equal(ports, input_specs(package_.graph), {}, rank_of, rank_of)) return false;
  const Job reference(path_, "", theirs, Needs::QuantisedModel, dialect_, family_);
  warn(fmt::format(
      "the model is calibrated at the samples' shape, {}. Other shapes take over its scales and "
      "weights, and are judged on those samples cut or repeated to fit",
      shapes_of(ports)));
  for (const std::string& warning : reference.warnings()) warn(warning);
  return true;
}

std::optional<Samples> Job::bind(const std::string& path, Data data, int64_t cache_bytes) const {
  if (path.empty()) return std::nullopt;
  return in_context([&] { return printable(path); },
                    [&] {
                      return Samples(std::move(data), input_specs(package_.graph),
                                     sample_preprocessing(options_), cache_bytes);
                    });
}

void Job::check_preprocessing() {
  const Preprocessing wanted = sample_preprocessing(options_);
  const PixelInput* pixels = nullptr;
  for (const std::optional<Samples>* samples : {&data_, &calibration_, &validation_}) {
    for (size_t i = 0; *samples && i < package_.graph.inputs.size(); ++i) {
      if ((*samples)->pixel_input(i)) pixels = (*samples)->pixel_input(i);
    }
  }
  if (!pixels && wanted != Preprocessing()) {
    bad_input(
        "the preprocessing flags apply to nothing here. They are for JPEG and PNG files; --mean "
        "and "
        "--std are also for uint8 arrays of pixels, and for --camera");
  }
  if (pixels && pixels->warning()) warn(*pixels->warning());
  const auto is_small = [](double number) { return std::abs(number) < 1; };
  const std::vector<double>& deviation = options_.preprocessing.deviation;
  if (!deviation.empty() && std::ranges::all_of(deviation, is_small)) {
    warn("--mean and --std are for pixels from 0 to 255; multiply figures for 0 to 1 by 255");
  }
}

void Job::survey(const std::optional<Samples>& samples, const std::string& path) {
  if (!samples) return;
  const auto progress = [&](int64_t done, int64_t total) {
    if (options_.progress) options_.progress("Reading samples", done, total);
  };
  for (const std::string& text : sample_warnings(*samples, input_specs(package_.graph), progress))
    warn(printable(path) + ": " + text);
}

}  // namespace tg::api
