#pragma once

#include "formats/samples/arrays.hpp"
#include "graph/graph.hpp"

namespace tg {

/// An input or output of a model.
struct Port {
  std::string name;
  TensorType type;
  /// As Value::required.
  std::shared_ptr<Bytes> required;
};

std::vector<Port> input_ports(const Graph& graph);
std::vector<Port> output_ports(const Graph& graph);

/// The array for the input `name` of a model with `input_count` inputs, or null. A single array of
/// any name serves a single input.
const Tensor* find_array(const std::vector<NamedTensor>& arrays, const std::string& name,
                         size_t input_count);

/// The user's arrays as samples of a model's inputs. An array has its input's shape, and is then
/// shared by all samples; or one more leading axis; or N where the input has a leading 1. Arrays
/// that match no input, such as labels, are ignored.
class Samples {
 public:
  /// Refuses, as bad input, arrays that do not fit. Floats may be rounded to a narrower float type;
  /// any other change of type must keep every value.
  Samples(std::vector<NamedTensor> arrays, const std::vector<Port>& inputs);

  /// At least 1.
  int64_t count() const { return chosen_.empty() ? count_ : std::ssize(chosen_); }

  /// One sample, with exactly the inputs' types. Safe to call from several threads.
  std::vector<Tensor> at(int64_t index) const;

  /// The samples at `indices`, of which there is at least one, in that order. It shares the data.
  Samples subset(std::span<const int64_t> indices) const;

  /// Where a sample is in the user's data, whatever subsets were taken.
  int64_t row(int64_t index) const;

  /// For messages: an image's quoted file name, or "the sample at index N" with its row.
  std::string name(int64_t index) const;

  /// The results of all samples as arrays, with a sample axis like the one that the data had.
  /// An output whose size differs between samples gives an array for each, as NAME/0, NAME/1...
  std::vector<NamedTensor> collect(const std::vector<Port>& outputs,
                                   const std::vector<std::vector<Tensor>>& results_by_sample) const;

 private:
  /// Where an array keeps its samples. Outputs follow the last of these that any array uses.
  enum class Layout : uint8_t { Shared, LeadingAxis, ExtraAxis };

  struct Feed {
    TensorType type;
    Tensor array;
    Layout layout;

    int64_t count() const { return layout == Layout::Shared ? 1 : array.type.shape[0]; }
    /// In the array's own element type.
    Tensor sample(int64_t index) const;
  };

  static Feed make_feed(const Tensor& array, const TensorType& type);

  std::vector<Feed> feeds_;
  Layout layout_ = Layout::Shared;
  int64_t count_ = 1;
  /// The rows of a subset; empty for all of them.
  std::vector<int64_t> chosen_;
};

}  // namespace tg
