#pragma once

#include <functional>
#include <map>

#include "target/numbers.hpp"

namespace tg::quant {

/// Measured tries the others on each tensor, and takes the one that does the least harm.
enum class RangeMethod : uint8_t { Measured, MinMax, Percentile, Kl, Mse };
std::vector<std::string> words_of(RangeMethod);

/// The numbers of one layer.
struct Format {
  Precision activations = Precision::Int8;
  int weight_bits = 8;
  /// A float32 layer has integer weights too.
  bool weight_only = false;

  bool rounds_weights() const { return is_integer(activations) || weight_only; }
  auto operator<=>(const Format&) const = default;
};

/// Formats a format as "int16" or "int8, 4-bit weights".
std::string describe(const Format& format);
/// As describe(), but it also names 8-bit weights if they were narrower `before`.
std::string describe_raised(const Format& format, const Format& before);

inline constexpr int64_t kSmallestGroup = 8;
inline constexpr int64_t kLargestGroup = 1024;

/// What all layers share.
struct Scheme {
  Granularity weights = Granularity::PerChannel;
  int64_t group_size = 32;
  Scales scales = Scales::Asymmetric;
  bool operator==(const Scheme&) const = default;
};

/// How much accuracy is given up for smaller and faster weights.
struct Compression {
  /// Speed counts a hundredth of the cycles and a hundredth of the flash alike.
  enum class Goal : uint8_t { Speed, Flash };

  static constexpr double kLeastDb = -2;
  static constexpr double kMostDb = 62;

  /// The SQNR that the steps of the weights alone are estimated to leave at the outputs.
  double weight_sqnr_db = kMostDb;
  Goal goal = Goal::Speed;

  bool operator==(const Compression&) const = default;
};
std::vector<std::string> words_of(Compression::Goal);

/// By the name of a layer of the user's model.
using Overrides = std::map<std::string, Format>;

/// All that decides how a model is quantised, besides the samples and the target.
struct Recipe {
  Scheme scheme;
  Format format;
  RangeMethod ranges = RangeMethod::Measured;
  bool equalise = true;
  bool correct_bias = true;
  bool compensate_rounding = true;
  /// Raise the layers that are known to fail in `format`.
  bool safeguards = true;
  /// Keep every fourth sample out of calibration, to judge the result on.
  bool holds_out = false;
  std::optional<Compression> compression;
  Overrides layers;

  /// With the target's defaults.
  static Recipe for_target(const Numbers& numbers);
  /// With minima, maxima and rounding to the nearest: quick, and all that random samples deserve.
  Recipe plain() const;
  bool operator==(const Recipe&) const = default;
};

/// From TOML; what it does not say is as in `defaults`. Errors name the line. `overrule`
/// may change all but the layers, which then take from its format what they do not say.
Recipe parse_recipe(std::string_view text, const Recipe& defaults,
                    const std::function<void(Recipe&)>& overrule = {});
std::string recipe_text(const Recipe& recipe);
/// The lines under its [layers]. `others` is the format of the whole model.
std::string overrides_text(const Overrides& layers, const Format& others);

/// Refuses, as bad input, a recipe that asks for what the target lacks.
void require_offered(const Recipe& recipe, const Numbers& numbers, const std::string& target);

}  // namespace tg::quant
