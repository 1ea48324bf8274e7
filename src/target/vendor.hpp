#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/dtype.hpp"

// The [vendor] table of a target file: what is known of a toolchain that is not ours.
// targets/rockchip-rk3588.toml describes each key.
namespace tg {

enum class ModelFormat : uint8_t { Onnx, Tflite };
std::vector<std::string> words_of(ModelFormat);

/// Operators that the NPU has for some element types. Their names are the model format's.
struct OperatorGroup {
  std::vector<std::string> names;
  std::vector<DType> types;
  bool power_of_two_scales = false;  ///< Only with such scales.
  bool float_models_only = false;    ///< Only in a model without quantised layers.
};

struct VendorLimits {
  std::vector<std::string> operators;  ///< Empty for all.
  /// By the keys of vendor_limits.hpp. What is demanded with `true` has a most of 0.
  std::map<std::string, int64_t> most;
};

/// Published figures. What nobody has published is left out.
struct VendorHardware {
  /// At its peak; 0 if it is not known.
  double integer_macs_per_second = 0;
  double float_macs_per_second = 0;
  std::optional<double> bytes_per_second;
  std::optional<int64_t> on_chip_bytes;
  /// Weights that fit on the chip stay there from one inference to the next.
  bool keeps_weights = false;
};

/// A key of the file, for people.
struct VendorField {
  std::string key;
  std::string value;
  std::string source;

  bool is_assumed() const { return source.starts_with("assumed"); }
};

struct Vendor {
  ModelFormat format = ModelFormat::Onnx;
  int64_t opset = 0;  ///< The highest that the toolchain reads; 0 for any.
  bool unsigned_int16 = false;
  /// No Relu or Clip may stand between an integer operator and its QuantizeLinear.
  bool clamps_apart = false;
  std::string command;  ///< `{file}` stands for the model.
  std::string checked_against;
  /// Otherwise the toolchain refuses a model with a layer that the NPU lacks.
  bool falls_back = true;
  /// All that comes after a layer on the CPU is on the CPU too.
  bool stops_at_fallback = false;
  /// It keeps those with the most layers.
  std::optional<int64_t> most_partitions;
  std::vector<DType> index_types;
  std::vector<OperatorGroup> operators;
  std::vector<VendorLimits> limits;
  VendorHardware hardware;
  std::vector<VendorField> fields;
};

class Section;

/// From the top of a target file, since sources are also given for its other tables.
Vendor read_vendor(Section& top);

}  // namespace tg
