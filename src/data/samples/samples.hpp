#pragma once

#include "data/samples/data.hpp"
#include "data/samples/pixel_input.hpp"
#include "graph/graph.hpp"

namespace tg {

/// An input or output of a model.
struct TensorSpec {
  std::string name;
  TensorType type;
  /// As Value::required.
  std::shared_ptr<TensorBytes> required;
};

std::vector<TensorSpec> input_specs(const Graph& graph);
std::vector<TensorSpec> output_specs(const Graph& graph);

/// The array for the input `name` of a model with `input_count` inputs, or null. A single array of
/// any name serves a single input.
const ArrayView* find_array(const std::vector<NamedArray>& arrays, const std::string& name,
                            size_t input_count);

class ImageSet;

/// How a model's samples follow each other.
enum class Succession : uint8_t {
  /// The model has no state.
  None,
  /// Arrays may have an axis of sequences before that of their steps.
  Sequences,
  /// As Sequences, and samples without that axis are the steps of one.
  Stream,
};

/// The user's arrays or images as samples of a model's inputs. An array has its input's shape, and
/// is then shared by all samples; or one more leading axis; or N where the input has a leading 1.
/// Arrays that match no input, such as labels, are ignored. Copies share the data.
class Samples {
 public:
  /// Refuses, as bad input, arrays that do not fit. Floats may be rounded to a narrower float type;
  /// any other change of type must keep every value.
  Samples(std::vector<NamedArray> arrays, const std::vector<TensorSpec>& inputs);

  /// This overload also takes images. `preprocessing` applies to those and, if it normalises, to
  /// uint8 arrays in either layout for an image input of another type. Images are decoded when they
  /// are asked for; up to `cache_bytes` of them are kept. Each sound file is a sequence of frames.
  Samples(Data data, const std::vector<TensorSpec>& inputs, const Preprocessing& preprocessing,
          int64_t cache_bytes, Succession succession = Succession::None);

  /// At least 1.
  int64_t count() const { return chosen_.empty() ? count_ : std::ssize(chosen_); }

  /// One sample, with exactly the inputs' types. Safe to call from several threads. A damaged
  /// image is bad input.
  std::vector<Tensor> at(int64_t index) const { return at_row(row(index)); }
  std::vector<Tensor> at_row(int64_t row) const;

  /// The samples at `indices`, of which there is at least one, in that order. It shares the data.
  Samples subset(std::span<const int64_t> indices) const;

  /// Where a sample is in the user's data, whatever subsets were taken.
  int64_t row(int64_t index) const;
  int64_t rows() const { return count_; }

  /// Whether the samples are the steps of sequences, through which a model's state is carried.
  bool are_steps() const { return starts_ != nullptr; }
  /// The next four are of the user's data too. A sample that is no step is a sequence by itself.
  int64_t sequence_count() const { return starts_ ? std::ssize(*starts_) : count_; }
  int64_t sequence_of(int64_t index) const;
  int64_t first_row(int64_t index) const { return start_of(sequence_of(index)); }
  bool ends_sequence(int64_t index) const;
  /// Labels are for single steps only where the data are one plain row of those.
  bool has_labels_by_sequence() const { return starts_ && (has_sequence_axis_ || sounds_); }
  /// The last step of each sequence, as if the data had only those.
  Samples last_steps() const;
  bool are_last_steps() const { return last_rows_ != nullptr; }

  /// The rate of sound files, or 0.
  int64_t sound_rate() const { return sound_rate_; }
  int64_t dropped_sound() const { return dropped_sound_; }

  /// For messages: an image's quoted file name, or "the sample at index N" with its row.
  std::string name(int64_t index) const;

  /// The file of each sequence, or null for arrays.
  const FileList* files() const;

  /// Where an image lies in the input. Nothing for arrays.
  std::optional<Framing> placement(int64_t index) const;

  /// What turns pixels into this input's values, or null if its array is taken as it is.
  const PixelInput* pixel_input(size_t input) const;
  /// Whether a mean or a deviation was stated for this input's values.
  bool is_normalised(size_t input) const { return normalises_ && pixel_input(input); }
  /// Whether all samples have the same array for this input.
  bool is_shared(size_t input) const { return !images_ && feeds_[input].layout == Layout::Shared; }

  /// The results of all samples as arrays, with a sample axis like the one that the data had.
  /// An output whose size differs between samples gives an array for each, as NAME/0, NAME/1...
  /// The same holds for sequences, if there are several.
  std::vector<NamedArray> collect(const std::vector<TensorSpec>& outputs,
                                  const std::vector<std::vector<Tensor>>& results_by_sample) const;

 private:
  /// Where an array keeps its samples. Outputs follow the last of these that any array uses.
  enum class Layout : uint8_t { Shared, LeadingAxis, ExtraAxis };

  struct Feed {
    TensorType type;
    ArrayView array;
    Layout layout;
    /// Set if the array holds pixels; `type` then has the shape that they are stored in.
    std::optional<PixelInput> pixels;

    int64_t steps = 0;  ///< In each sequence, if the array has an axis of those.

    int64_t count() const {
      return layout == Layout::Shared ? 1 : array.type.shape[0] * std::max<int64_t>(steps, 1);
    }
    /// In the array's own element type.
    Tensor sample(int64_t index) const;
  };

  static Feed make_feed(const ArrayView& array, const TensorType& type,
                        bool takes_sequences = false);
  static Feed make_pixel_feed(const ArrayView& array, const TensorType& type,
                              const Preprocessing& preprocessing);
  void take_arrays(const std::vector<NamedArray>& arrays, const std::vector<TensorSpec>& inputs,
                   const Preprocessing& preprocessing, bool takes_sequences);
  void take_images(Data data, const std::vector<TensorSpec>& inputs,
                   const Preprocessing& preprocessing, int64_t cache_bytes);
  void take_sounds(Data data, const std::vector<TensorSpec>& inputs);
  int64_t start_of(int64_t sequence) const;

  // One or the other.
  std::vector<Feed> feeds_;
  std::shared_ptr<const ImageSet> images_;
  std::shared_ptr<const FileList> sounds_;
  int64_t sound_rate_ = 0;
  int64_t dropped_sound_ = 0;
  /// The first row of each sequence, if the samples are steps.
  std::shared_ptr<const std::vector<int64_t>> starts_;
  bool has_sequence_axis_ = false;
  /// For last_steps(): where each row is in the feeds.
  std::shared_ptr<const std::vector<int64_t>> last_rows_;
  bool normalises_ = false;
  Layout layout_ = Layout::Shared;
  int64_t count_ = 1;
  /// The rows of a subset; empty for all of them.
  std::vector<int64_t> chosen_;
};

}  // namespace tg
