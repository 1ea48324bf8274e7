#include "formats/input_shapes.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "data/samples/samples.hpp"

namespace tg {
namespace {

/// Exporters write these for axes that have nothing to do with each other.
bool is_named(const DeclaredAxis& axis) {
  return !axis.extent && !axis.symbol.empty() && axis.symbol != "None" && axis.symbol != "?";
}

std::string declared_text(const std::vector<DeclaredAxis>& axes) {
  std::vector<std::string> parts;
  for (const DeclaredAxis& axis : axes) {
    parts.push_back(axis.extent      ? std::to_string(*axis.extent)
                    : is_named(axis) ? printable(axis.symbol)
                                     : "?");
  }
  return "[" + join(parts, ", ") + "]";
}

class ShapeFixer {
 public:
  ShapeFixer(const std::vector<DeclaredInput>& inputs, const ReadOptions& options)
      : inputs_(inputs), options_(options) {
    for (const auto& [name, shape] : options.shapes) bind_symbols(find_input(name), shape);
    for (const DeclaredInput& input : inputs) {
      if (!input.axes || input.axes->size() < 2) continue;
      const std::vector<DeclaredAxis>& axes = *input.axes;
      if (is_named(axes[0])) leading_symbols_.insert(axes[0].symbol);
      for (size_t i = 1; i < axes.size(); ++i) {
        if (is_named(axes[i])) inner_symbols_.insert(axes[i].symbol);
      }
    }
  }

  Shape fix(const DeclaredInput& input) const {
    if (options_.shapes.contains(input.name)) return options_.shapes.at(input.name);
    const ArrayView* data =
        options_.samples ? find_array(*options_.samples, input.name, inputs_.size()) : nullptr;
    if (input.axes && !options_.image_size.empty()) return fix_image_axes(input);
    if (input.axes) return fix_axes(input, data ? data->type.shape : Shape{});
    if (data) return data->type.shape;
    bad_input("input {} declares no shape; give one, as in --shape {}=1x3x224x224",
              quote(input.name), printable(input.name));
  }

 private:
  const DeclaredInput& find_input(const std::string& name) const {
    std::vector<std::string> names;
    for (const DeclaredInput& input : inputs_) {
      if (input.name == name) return input;
      names.push_back(quote(input.name));
    }
    bad_input("--shape names {}, but the model's inputs are {}", quote(name), join(names, ", "));
  }

  void bind_symbols(const DeclaredInput& input, const Shape& shape) {
    if (!input.axes) return;
    const auto fits = [](const DeclaredAxis& axis, int64_t extent) {
      return axis.extent.value_or(extent) == extent;
    };
    if (!std::equal(input.axes->begin(), input.axes->end(), shape.begin(), shape.end(), fits)) {
      bad_input("--shape gives {} for input {}, which the model fixes as {}", list_text(shape),
                quote(input.name), declared_text(*input.axes));
    }
    for (size_t i = 0; i < shape.size(); ++i) {
      if (is_named((*input.axes)[i])) bound_symbols_[(*input.axes)[i].symbol] = shape[i];
    }
  }

  /// Whether the model's inputs can all be split along this input's first axis.
  bool has_batch_axis(const std::vector<DeclaredAxis>& axes) const {
    return !inner_symbols_.contains(axes[0].symbol) &&
           (axes.size() > 1 || leading_symbols_.contains(axes[0].symbol));
  }

  /// Colours are last if that axis is fixed to a count of them, and otherwise first.
  Shape fix_image_axes(const DeclaredInput& input) const {
    const std::vector<DeclaredAxis>& axes = *input.axes;
    if (axes.size() != 3 && axes.size() != 4) return fix_axes(input, {});
    const size_t first = axes.size() - 3;
    const bool is_last = counts_colours(axes.back().extent.value_or(0));
    const int64_t height = options_.image_size[0], width = options_.image_size[1];
    Shape shape = is_last ? Shape{height, width, 3} : Shape{3, height, width};
    if (first > 0) shape.insert(shape.begin(), 1);
    bool assumed = false;
    for (size_t i = 0; i < axes.size(); ++i) {
      shape[i] = axes[i].extent.value_or(shape[i]);
      assumed |= i >= first && !axes[i].extent;
    }
    if (assumed && options_.note) {
      options_.note(fmt::format(
          "input {} has the open shape {}; taking {} from the first image (--shape sets another)",
          quote(input.name), declared_text(axes), list_text(shape)));
    }
    return shape;
  }

  Shape fix_axes(const DeclaredInput& input, const Shape& data) const {
    const std::vector<DeclaredAxis>& axes = *input.axes;
    const bool same_rank = data.size() == axes.size();
    const bool has_data = same_rank || data.size() == axes.size() + 1;
    Shape shape;
    bool assumed = false;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i].extent) {
        shape.push_back(*axes[i].extent);
      } else if (has_data && !(i == 0 && same_rank && has_batch_axis(axes))) {
        shape.push_back(data[same_rank ? i : i + 1]);
      } else if (bound_symbols_.contains(axes[i].symbol)) {
        shape.push_back(bound_symbols_.at(axes[i].symbol));
      } else {
        shape.push_back(axes[i].usual);
        assumed |= !has_data || data[0] != 1;
      }
    }
    if (assumed && options_.note) {
      options_.note(fmt::format(
          "input {} has the open shape {}; taking {}{} (--shape sets another)", quote(input.name),
          declared_text(axes), list_text(shape), has_data ? " for each row of the data" : ""));
    }
    return shape;
  }

  const std::vector<DeclaredInput>& inputs_;
  const ReadOptions& options_;
  std::map<std::string, int64_t> bound_symbols_;
  std::set<std::string> leading_symbols_;
  std::set<std::string> inner_symbols_;
};

}  // namespace

std::vector<Shape> fix_input_shapes(const std::vector<DeclaredInput>& inputs,
                                    const ReadOptions& options) {
  const ShapeFixer fixer(inputs, options);
  std::vector<Shape> shapes;
  for (const DeclaredInput& input : inputs) shapes.push_back(fixer.fix(input));
  return shapes;
}

}  // namespace tg
