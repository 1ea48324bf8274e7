#include "data/samples/warnings.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

/// A sample stands out if it reaches this many times as far from zero as nine in ten do.
constexpr float kOutlierFactor = 10;

/// What the samples hold in one float input.
class Survey {
 public:
  void add(const Tensor& tensor) {
    float low = INFINITY, high = -INFINITY;
    for (const float value : tensor.reals()) {
      if (!std::isfinite(value)) continue;
      low = std::min(low, value);
      high = std::max(high, value);
      is_pixels_ = is_pixels_ && value >= 0 && value <= 255 && value == std::floor(value);
    }
    if (low == high && tensor.type.elements() > 1) constant_.push_back(std::ssize(reaches_));
    reaches_.push_back(low > high ? 0 : std::max(-low, high));
    if (!first_) first_ = tensor.storage;
    are_identical_ = are_identical_ && *first_ == *tensor.storage;
  }

  /// A warning if the samples as a whole are all the same. An input that all samples share may well
  /// be constant.
  std::optional<std::string> sameness(const Samples& samples, bool is_shared) const {
    if (is_shared) return std::nullopt;
    if (!constant_.empty() && constant_.size() == reaches_.size())
      return "every sample has one value throughout; calibration needs typical inputs";
    if (are_identical_ && reaches_.size() > 1)
      return fmt::format("all {} samples are the same; calibration needs varied inputs",
                         reaches_.size());
    // A recording may well have silence in it.
    if (constant_.empty() || samples.are_steps()) return std::nullopt;
    return fmt::format("one value fills {} of the {} samples, the first being {}", constant_.size(),
                       reaches_.size(), samples.name(constant_[0]));
  }

  std::optional<std::string> raw_pixels(const TensorType& type) const {
    const float reach = std::ranges::max(reaches_);
    if (!is_pixels_ || reach < 128 || !image_layout(type.shape)) return std::nullopt;
    return fmt::format(
        "the samples are whole numbers from 0 to {}, like raw pixels. If the model was trained on "
        "scaled ones, give --mean and --std; if not, --std 1 says so",
        reach);
  }

  std::optional<std::string> outlier(const Samples& samples) const {
    if (reaches_.size() < 4 || samples.are_steps()) return std::nullopt;
    std::vector<float> sorted = reaches_;
    std::sort(sorted.begin(), sorted.end());
    const float usual = sorted[(sorted.size() - 1) * 9 / 10];
    if (usual == 0 || sorted.back() <= kOutlierFactor * usual) return std::nullopt;
    return fmt::format(
        "{} reaches a magnitude of {:.4g}, where most samples stay within {:.4g}; check that it "
        "was preprocessed like the others",
        samples.name(std::ranges::max_element(reaches_) - reaches_.begin()), sorted.back(), usual);
  }

 private:
  std::vector<float> reaches_;  ///< By sample: the largest magnitude.
  std::vector<int64_t> constant_;
  std::shared_ptr<TensorBytes> first_;
  bool are_identical_ = true;
  bool is_pixels_ = true;
};

}  // namespace

std::vector<std::string> sample_warnings(const Samples& samples,
                                         const std::vector<TensorSpec>& inputs,
                                         const SampleProgress& progress) {
  std::vector<Survey> surveys(inputs.size());
  for (int64_t index = 0; index < samples.count(); ++index) {
    const std::vector<Tensor> tensors = samples.at(index);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_float(inputs[i].type.dtype)) surveys[i].add(tensors[i]);
    }
    if (progress) progress(index + 1, samples.count());
  }
  std::vector<std::string> warnings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_float(inputs[i].type.dtype)) continue;
    const auto warn = [&](const std::optional<std::string>& text) {
      if (text) warnings.push_back(fmt::format("input {}: {}", quote(inputs[i].name), *text));
    };
    warn(surveys[i].sameness(samples, inputs.size() > 1 && samples.is_shared(i)));
    if (!samples.is_normalised(i)) warn(surveys[i].raw_pixels(inputs[i].type));
    warn(surveys[i].outlier(samples));
  }
  return warnings;
}

}  // namespace tg
