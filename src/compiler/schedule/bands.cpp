#include "compiler/schedule/bands.hpp"

#include <algorithm>

#include "base/math.hpp"

namespace tg::compiler {
namespace {

/// The widest element. Lines that move by multiples of it keep every map aligned.
constexpr int64_t kLineAlignment = 4;

Rows hull(Rows a, Rows b) {
  if (a.count() <= 0) return b;
  if (b.count() <= 0) return a;
  return {std::min(a.first, b.first), std::max(a.end, b.end)};
}

int64_t line_bytes(const FeatureMap& map, const Buffer& buffer) {
  return map.layout == Layout::Nhcwb16 ? map.stride_brick : buffer.row_bytes();
}

/// Where a map's pixels lie within a line. Maps of one buffer may differ in the size of a pixel.
class Pixels {
 public:
  Pixels(const FeatureMap& map, const Buffer& buffer)
      : start_(map.base[0] % line_bytes(map, buffer)),
        stride_(map.stride_x),
        size_(map.layout == Layout::Nhcwb16 ? stride_ : map.shape.channels * byte_width(map.type)),
        count_(map.shape.width) {}

  Rows bytes_of(Columns columns) const {
    return {start_ + columns.first * stride_, start_ + (columns.end - 1) * stride_ + size_};
  }
  Columns touching(Rows bytes) const {
    const auto from = [&](int64_t byte) {
      return std::min(ceil_div(std::max<int64_t>(byte - start_, 0), stride_), count_);
    };
    return bytes.count() > 0 ? Columns{from(bytes.first - size_ + 1), from(bytes.end)} : Columns{};
  }

 private:
  int64_t start_, stride_, size_, count_;
};

}  // namespace

Bands::Bands(std::span<const Task* const> tasks, const Interleaving& interleaving,
             const Buffers& buffers, int64_t count)
    : tasks_(tasks) {
  for (const Task* task : tasks) {
    const BufferId id = task->output().region;
    if (!interleaving.rolling_rows.contains(id)) continue;
    const int64_t line = line_bytes(task->output(), buffers[id]);
    rolling_buffers_[id] = {buffers[id].row_bytes() / line, line, count == 1 ? line : 0};
  }
  if (count == 1) {
    std::vector<Columns>& whole = columns_.emplace_back();
    for (const Task* task : tasks) whole.push_back({0, task->output().shape.width});
    return;
  }
  for (int64_t band = 0; band < count; ++band) add_band(band, count, buffers);
}

/// From the last task back: each gives what later ones read, and its share of the group's results.
void Bands::add_band(int64_t band, int64_t count, const Buffers& buffers) {
  std::vector<Columns>& columns = columns_.emplace_back(tasks_.size());
  std::map<BufferId, Stretch> read;
  std::map<BufferId, Stretch> written;
  for (size_t index = tasks_.size(); index-- > 0;) {
    const Task& task = *tasks_[index];
    const BufferId id = task.output().region;
    const Pixels output(task.output(), buffers[id]);
    Columns& own = columns[index] = output.touching(read[id]);
    if (!rolling_buffers_.contains(id)) {
      const int64_t width = task.output().shape.width;
      const auto edge = [&](int64_t at) {
        return std::min(round_up(width * at / count, kColumnGranule), width);
      };
      own = hull(own, {edge(band), edge(band + 1)});
    }
    if (own.count() <= 0) continue;
    written[id] = hull(written[id], output.bytes_of(own));
    for (const FeatureMap* map : input_maps(task.instruction)) {
      const Pixels input(*map, buffers[map->region]);
      read[map->region] =
          hull(read[map->region], input.bytes_of(columns_read(task.instruction, *map, own)));
    }
  }
  for (auto& [id, rolling] : rolling_buffers_) {
    const Stretch used = hull(read[id], written[id]);
    rolling.starts.push_back(used.first / kLineAlignment * kLineAlignment);
    rolling.kept_line =
        std::max(rolling.kept_line, round_up(used.end, kLineAlignment) - rolling.starts.back());
  }
}

int64_t Bands::row_bytes(BufferId rolling) const {
  return rolling_buffers_.at(rolling).lines_per_row * rolling_buffers_.at(rolling).kept_line;
}

Task Bands::part(int64_t band, size_t task) const {
  Task part = *tasks_[task];
  if (count() == 1) return part;
  part.instruction = band_of(part.instruction, columns(band, task));
  for (FeatureMap* map : maps_of(part.instruction)) {
    if (!rolling_buffers_.contains(map->region)) continue;
    const RollingBuffer& rolling = rolling_buffers_.at(map->region);
    const int64_t line = map->base[0] / rolling.whole_line;
    map->base[0] =
        line * rolling.kept_line + map->base[0] % rolling.whole_line - rolling.starts[band];
    map->stride_y = row_bytes(map->region);
    if (map->layout == Layout::Nhcwb16) map->stride_brick = rolling.kept_line;
  }
  return part;
}

}  // namespace tg::compiler
