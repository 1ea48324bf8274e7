#include "data/labels/boxes.hpp"

#include <algorithm>
#include <array>

#include "base/file.hpp"
#include "base/words.hpp"
#include "data/labels/json.hpp"
#include "data/labels/row_order.hpp"
#include "data/labels/table.hpp"

namespace tg::labels {
namespace {

/// The objects' boxes are in shares of the picture, until to_input().
using Objects = std::vector<Object>;

Objects to_input(Objects objects, const std::optional<Framing>& placement) {
  if (!placement) return objects;
  const auto moved = [](float share, int64_t scaled, int64_t offset, int64_t input) {
    const float at = (share * static_cast<float>(scaled) + static_cast<float>(offset)) /
                     static_cast<float>(input);
    return scaled > input ? std::clamp(at, 0.0F, 1.0F) : at;
  };
  const Framing& p = *placement;
  const auto x = [&](float share) { return moved(share, p.scaled.width, p.left, p.input.width); };
  const auto y = [&](float share) { return moved(share, p.scaled.height, p.top, p.input.height); };
  Objects seen;
  for (Object& object : objects) {
    Box& box = object.box;
    box = {x(box.left), y(box.top), x(box.right), y(box.bottom)};
    if (box.right > box.left && box.bottom > box.top) seen.push_back(object);
  }
  return seen;
}

Object yolo_object(const Row& row, const ClassNames& names, std::optional<int64_t> classes) {
  if (row.cells.size() != 5) {
    bad_input("has {}, but a YOLO box has 5: class, centre x, centre y, width and height",
              count_text(std::ssize(row.cells), "value"));
  }
  std::optional<int64_t> label = parse_whole(row.cells[0]);
  if (!label) label = names.find(row.cells[0]);
  if (!label || *label < 0) bad_input("{} is no class", quote(row.cells[0]));
  if (classes && *label >= *classes) {
    bad_input("there is no class {}, as the model's go from 0 to {}{}", *label, *classes - 1,
              *label == *classes ? "; do the labels count from 1?" : "");
  }
  std::array<float, 4> values{};
  for (size_t i = 0; i < 4; ++i) {
    const std::optional<double> value = parse_number(row.cells[i + 1]);
    if (!value || *value < 0 || *value > 1.01) {
      bad_input("{} is no share of the image; YOLO boxes go from 0 to 1, not in pixels",
                quote(row.cells[i + 1]));
    }
    values[i] = static_cast<float>(*value);
  }
  return {Box::around(values[0], values[1], values[2], values[3]), *label};
}

std::vector<Objects> read_yolo(const Source& source, std::optional<int64_t> classes) {
  FileList files = list_files(source.path);
  std::erase_if(files.names, [](const std::string& name) {
    return ending_of(name) != ".txt" || name == "classes.txt";
  });
  const auto paths = in_context([&] { return printable(source.path); },
                                [&] { return pair_files(files, source.samples, source.note); });
  const int64_t missing = std::ranges::count(paths, std::optional<std::string>());
  if (missing == std::ssize(paths))
    bad_input("{}: has no .txt file that is named as one of the images", printable(source.path));
  if (missing > 0) {
    source.note(fmt::format("taking {} without a .txt file to show no objects",
                            count_text(missing, "image")));
  }
  std::vector<Objects> all(source.samples.count());
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    const std::optional<std::string>& path = paths[source.samples.row(i)];
    if (!path) continue;
    const Bytes contents = read_file(*path);
    in_context(
        [&] { return printable(*path); },
        [&] {
          for (const Row& row : parse_table(decode_text(contents))) {
            all[i].push_back(in_context([&] { return fmt::format("line {}", row.line); },
                                        [&] { return yolo_object(row, source.names, classes); }));
          }
        });
    all[i] = to_input(std::move(all[i]), source.samples.placement(i));
  }
  return all;
}

/// Ids are numbers in most files, and strings in some.
std::string id_text(const Json& id) {
  return id.is_string() ? id.get<std::string>() : fmt::format("{}", id.get<double>());
}

/// The model's class for each category's id, or -1 if it has none.
std::map<std::string, int64_t> coco_classes(const Json& categories, const Source& source,
                                            std::optional<int64_t> classes) {
  std::map<std::string, int64_t> found;
  if (source.names.empty()) {
    std::map<double, std::string> ids;
    for (const Json& category : categories) {
      const std::string id = id_text(category.at("id"));
      ids[parse_number(id).value_or(0)] = id;
    }
    const auto count = std::ssize(ids);
    const bool has_gaps = count > 0 && ids.rbegin()->first - ids.begin()->first >= double(count);
    if (classes ? *classes != count : has_gaps) {
      bad_input("has {} categories, {}; give --classes FILE with the model's names in its order",
                count,
                classes ? fmt::format("and the model {}", *classes) : "with gaps in their ids");
    }
    for (const auto& entry : ids) found.emplace(entry.second, found.size());
    return found;
  }
  std::vector<std::string> unknown;
  for (const Json& category : categories) {
    const std::string name = category.at("name");
    const int64_t label = found[id_text(category.at("id"))] = source.names.find(name).value_or(-1);
    if (label < 0) unknown.push_back(quote(name));
  }
  if (unknown.size() == categories.size()) bad_input("has no category that --classes names");
  if (!unknown.empty()) {
    source.note(
        fmt::format("leaving out the categories that --classes lacks: {} in all, such as {}",
                    unknown.size(), unknown[0]));
  }
  return found;
}

/// For each row of the data, its entry in `images`.
std::vector<const Json*> coco_images(const Json& images, const Samples& samples) {
  std::vector<const Json*> entries;
  for (const Json& image : images) entries.push_back(&image);
  if (!samples.files()) {
    require_one_each(std::ssize(entries), "image", samples);
    const std::vector<const Json*> listed = entries;
    std::vector<std::string> ids;
    for (const Json* image : listed) ids.push_back(id_text(image->at("id")));
    const std::optional<std::vector<size_t>> order = order_by_ids(ids);
    for (size_t row = 0; order && row < ids.size(); ++row) entries[row] = listed[(*order)[row]];
    return entries;
  }
  std::vector<std::string> names;
  for (const Json* image : entries) names.push_back(image->at("file_name"));
  std::vector<const Json*> by_row;
  for (const std::vector<size_t>& matches : match_names(*samples.files(), names)) {
    if (matches.size() != 1) {
      bad_input("has {} entry for the image {}", matches.empty() ? "no" : "more than one",
                quote(samples.files()->names[by_row.size()]));
    }
    by_row.push_back(entries[matches[0]]);
  }
  return by_row;
}

std::vector<Objects> from_coco(const Json& json, const Source& source,
                               std::optional<int64_t> classes) {
  if (json.is_array()) bad_input("is a list, as COCO results are; give the file of annotations");
  const auto labels = coco_classes(json.at("categories"), source, classes);
  std::map<std::string, Objects> by_image;  // In pixels.
  for (const Json& annotation : json.at("annotations")) {
    const std::string category = id_text(annotation.at("category_id"));
    if (!labels.contains(category)) bad_input("does not list the category {}", quote(category));
    const auto [x, y, width, height] = annotation.at("bbox").get<std::array<float, 4>>();
    const auto crowd = annotation.find("iscrowd");
    if (labels.at(category) < 0) continue;
    by_image[id_text(annotation.at("image_id"))].push_back(
        {{x, y, x + width, y + height},
         labels.at(category),
         crowd != annotation.end() && (*crowd == 1 || *crowd == true)});
  }
  const std::vector<const Json*> images = coco_images(json.at("images"), source.samples);
  std::vector<Objects> all;
  for (int64_t i = 0; i < source.samples.count(); ++i) {
    const Json& image = *images[source.samples.row(i)];
    const std::optional<Framing> placement = source.samples.placement(i);
    const ImageSize own = placement ? placement->picture : ImageSize{};
    const ImageSize size{image.value("height", own.height), image.value("width", own.width)};
    if (size.height < 1 || size.width < 1)
      bad_input("states no width and height for {}", source.samples.name(i));
    if (placement) require_proportions(size, own, source.samples.name(i));
    const auto width = static_cast<float>(size.width), height = static_cast<float>(size.height);
    Objects objects = by_image[id_text(image.at("id"))];
    for (Object& object : objects) {
      Box& box = object.box;
      box = {box.left / width, box.top / height, box.right / width, box.bottom / height};
    }
    all.push_back(to_input(std::move(objects), placement));
  }
  return all;
}

}  // namespace

std::vector<Objects> read_boxes(const Source& source, std::optional<int64_t> classes) {
  if (classes) source.names.require_count(*classes);
  if (!source.is_lent() && is_folder(source.path)) return read_yolo(source, classes);
  const Bytes contents = source.is_lent() ? Bytes() : read_file(source.path);
  return in_context(
      [&] { return printable(source.path); },
      [&] {
        const std::string text = is_numpy(contents) ? "" : decode_text(contents);
        if (!looks_like_json(text))
          bad_input("is not JSON; boxes are a COCO JSON file, or a folder of YOLO text files");
        return read_json(text, "a COCO file of boxes",
                         [&](const Json& json) { return from_coco(json, source, classes); });
      });
}

}  // namespace tg::labels
