#include "data/labels/masks.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace tg::labels {
namespace {

constexpr int32_t kVoid = 255;

/// For each of the `grid` positions along an axis, the nearest of the mask's, or -1 in the padding.
std::vector<int64_t> nearest(int64_t grid, int64_t input, int64_t offset, int64_t scaled,
                             int64_t mask) {
  std::vector<int64_t> positions;
  for (int64_t at = 0; at < grid; ++at) {
    const double in_input = (double(at) + 0.5) * double(input) / double(grid);
    const double in_mask = (in_input - double(offset)) * double(mask) / double(scaled);
    positions.push_back(in_mask < 0 || in_mask >= double(mask) ? -1 : int64_t(in_mask));
  }
  return positions;
}

class MaskReader {
 public:
  MaskReader(const Samples& samples, int64_t classes, ImageSize grid)
      : samples_(samples), classes_(classes), grid_(grid) {}

  /// The mask of the next sample.
  void add(const Tensor& numbers) {
    Shape shape = numbers.type.shape;
    if (shape.size() > 2) std::erase(shape, 1);
    if (shape.size() != 2 || numbers.type.elements() == 0) {
      bad_input("a mask has shape {}, but needs a class number for each pixel, as in [{}, {}]",
                list_text(numbers.type.shape), grid_.height, grid_.width);
    }
    const ImageSize size{shape[0], shape[1]};
    const Framing p = placement(size);
    const auto rows = nearest(grid_.height, p.input.height, p.top, p.scaled.height, size.height);
    const auto columns = nearest(grid_.width, p.input.width, p.left, p.scaled.width, size.width);
    const std::vector<float> values = numbers.reals();
    Mask mask;
    for (const int64_t y : rows) {
      for (const int64_t x : columns)
        mask.append(y < 0 || x < 0 ? Mask::kIgnored : label(values[y * size.width + x]));
    }
    masks_.push_back(std::move(mask));
  }

  std::vector<Mask> finish() {
    const int32_t meaning = classes_ == 2 && !has_ones_ ? 1 : Mask::kIgnored;
    for (Mask& mask : masks_) {
      for (Mask::Run& run : mask.runs) {
        if (run.label >= classes_) run.label = meaning;
      }
    }
    return std::move(masks_);
  }

 private:
  /// A mask at the size of the input or the output is taken as already cropped or padded.
  Framing placement(ImageSize size) const {
    const std::optional<Framing> placed = samples_.placement(std::ssize(masks_));
    if (!placed || (size != placed->picture && (size == grid_ || size == placed->input)))
      return {size, grid_, grid_};
    require_proportions(size, placed->picture, samples_.name(std::ssize(masks_)));
    return *placed;
  }

  int32_t label(float value) {
    if (value < 0) return Mask::kIgnored;
    if (value != std::floor(value) || (value >= static_cast<float>(classes_) && value != kVoid)) {
      bad_input("the mask for {} holds {}, but the model's classes go from 0 to {}",
                samples_.name(std::ssize(masks_)), value, classes_ - 1);
    }
    has_ones_ |= value == 1;
    return static_cast<int32_t>(value);
  }

  const Samples& samples_;
  int64_t classes_;
  ImageSize grid_;
  bool has_ones_ = false;
  std::vector<Mask> masks_;
};

ArrayView read_mask_file(const std::string& path) {
  if (has_image_ending(path)) return read_png_numbers(path);
  const Bytes contents = read_file(path);
  return in_context([&] { return printable(path); },
                    [&] {
                      if (!is_numpy(contents))
                        bad_input("holds no masks; they are .npy or PNG files");
                      return label_array(parse_arrays(contents));
                    });
}

void add_folder(const Source& source, MaskReader& reader) {
  FileList files = list_files(source.path);
  std::erase_if(files.names, [](const std::string& name) {
    return ending_of(name) != ".png" && ending_of(name) != ".npy";
  });
  const auto paths = in_context([&] { return printable(source.path); },
                                [&] { return pair_files(files, source.samples, source.note); });
  for (int64_t i = 0; i < source.samples.count(); ++i) {
    const std::optional<std::string>& path = paths[source.samples.row(i)];
    if (!path) {
      bad_input("{}: has no PNG or .npy mask that is named as the image {}", printable(source.path),
                source.samples.name(i));
    }
    const Tensor numbers = read_mask_file(*path).copy();
    in_context([&] { return printable(*path); }, [&] { reader.add(numbers); });
  }
}

void add_stack(const ArrayView& stack, const Source& source, MaskReader& reader) {
  const Samples& samples = source.samples;
  const Shape& shape = stack.type.shape;
  if (samples.rows() == 1 && shape.size() == 2) return reader.add(stack.copy());
  if (shape.size() < 3) {
    bad_input("has shape {}, but masks for the data have shape [{}, height, width]",
              list_text(shape), samples.rows());
  }
  require_one_each(shape[0], "mask", samples);
  if (samples.files()) note_order(samples.files()->names, source.note);
  for (int64_t i = 0; i < samples.count(); ++i)
    reader.add(stack.part({shape.begin() + 1, shape.end()}, samples.row(i)));
}

}  // namespace

std::vector<Mask> read_masks(const Source& source, int64_t classes, ImageSize grid) {
  MaskReader reader(source.samples, classes, grid);
  if (!source.is_lent() && is_folder(source.path)) {
    add_folder(source, reader);
  } else {
    const ArrayView stack = source.is_lent() ? label_array(read_arrays(source.path, source.lent))
                                             : read_mask_file(source.path);
    in_context([&] { return printable(source.path); }, [&] { add_stack(stack, source, reader); });
  }
  return reader.finish();
}

}  // namespace tg::labels
