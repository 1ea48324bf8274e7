#pragma once

#include "data/labels/class_names.hpp"
#include "data/samples/samples.hpp"

namespace tg::labels {

/// Where labels come from, and what they are for. The samples may be a subset of the labelled data;
/// every reader gives one label for each of them, and its errors name the file.
struct Source {
  const std::string& path;
  const Samples& samples;
  const ClassNames& names;
  const Note& note;
  const LentArrays& lent;

  bool is_lent() const { return lent.contains(path); }
};

/// Whether this is an .npy or .npz file.
bool is_numpy(ByteSpan contents);

/// The only array, or the one that is named as labels are.
ArrayView label_array(const std::vector<NamedArray>& arrays);

/// Refuses, as bad input, `found` things that go by position if the data has another number.
void require_one_each(int64_t found, std::string_view noun, const Samples& samples);

/// For each row of the data, the path of its file among `files`, or nothing: by name for images,
/// and for arrays by names that count the samples, or else by position.
std::vector<std::optional<std::string>> pair_files(const FileList& files, const Samples& samples,
                                                   const Note& note);

/// Says that these files go by position, and where their order may surprise, as with 10 before 2.
void note_order(const std::vector<std::string>& names, const Note& note);

/// Refuses, as bad input, labels made for an image of other proportions than `picture`.
void require_proportions(ImageSize labelled, ImageSize picture, const std::string& name);

}  // namespace tg::labels
