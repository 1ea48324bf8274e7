#include "formats/tflite/import/sparse.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/ops/elements.hpp"

namespace tg::tflite {
namespace {

/// One step down the tree of elements: along an axis, or within a block of one.
struct Level {
  int64_t extent = 0;
  int64_t stride = 0;
  bool is_dense = true;
  /// Parent p has the children indices[starts[p]] to before indices[starts[p + 1]].
  std::vector<int64_t> starts;
  std::vector<int64_t> indices;
};

void expect(bool holds) {
  if (!holds) bad_input("its sparse layout is inconsistent");
}

template <class Table>
std::vector<int64_t> values_of(const void* table) {
  const auto* list = static_cast<const Table*>(table)->values();
  return list ? std::vector<int64_t>(list->begin(), list->end()) : std::vector<int64_t>();
}

std::vector<int64_t> index_list(fb::SparseIndexVector kind, const void* table) {
  expect(table != nullptr);
  if (kind == fb::SparseIndexVector::Int32Vector) return values_of<fb::Int32Vector>(table);
  if (kind == fb::SparseIndexVector::Uint16Vector) return values_of<fb::Uint16Vector>(table);
  expect(kind == fb::SparseIndexVector::Uint8Vector);
  return values_of<fb::Uint8Vector>(table);
}

std::vector<Level> levels_of(const FileReader& file, const fb::SparsityParameters& layout,
                             Shape extents) {
  const Shape order = file.indices(layout.traversal_order());
  const Shape blocked = file.indices(layout.block_map());
  const int64_t rank = std::ssize(extents);
  const Shape all = ops::progression<Shape>(rank + std::ssize(blocked), 0, 1);
  expect(std::ssize(blocked) <= rank && size_of(layout.dim_metadata()) == order.size() &&
         std::is_permutation(order.begin(), order.end(), all.begin(), all.end()));
  Shape strides = strides_of(extents);
  for (const int64_t axis : blocked) {
    const auto place = std::find(order.begin(), order.end(), std::ssize(extents)) - order.begin();
    const int64_t block = layout.dim_metadata()->Get(place)->dense_size();
    expect(axis >= 0 && axis < rank && block > 0 && extents[axis] % block == 0);
    extents.push_back(block);
    strides.push_back(strides[axis]);
    extents[axis] /= block;
    strides[axis] *= block;
  }
  std::vector<Level> levels;
  for (uint32_t i = 0; i < order.size(); ++i) {
    const fb::DimensionMetadata& stated = *layout.dim_metadata()->Get(i);
    Level& level = levels.emplace_back(
        Level{extents[order[i]], strides[order[i]], stated.format() == fb::DimensionType::DENSE});
    if (level.is_dense) continue;
    level.starts = index_list(stated.array_segments_type(), stated.array_segments());
    level.indices = index_list(stated.array_indices_type(), stated.array_indices());
    file.charge((level.starts.size() + level.indices.size()) * sizeof(int64_t));
    expect(!level.starts.empty() && std::is_sorted(level.starts.begin(), level.starts.end()) &&
           level.starts[0] >= 0 && level.starts.back() <= std::ssize(level.indices));
  }
  return levels;
}

/// Copies the elements under `parent`, the first of which belongs at `offset`.
void spread(std::span<const Level> levels, int64_t parent, int64_t offset, ByteSpan values,
            const Tensor& dense) {
  if (levels.empty()) {
    const int64_t width = byte_width(dense.type.dtype);
    expect((parent + 1) * width <= std::ssize(values));
    std::copy_n(&values[parent * width], width, &(*dense.storage)[offset * width]);
    return;
  }
  const Level& level = levels[0];
  expect(level.is_dense || parent + 1 < std::ssize(level.starts));
  const int64_t first = level.is_dense ? parent * level.extent : level.starts[parent];
  const int64_t end = level.is_dense ? first + level.extent : level.starts[parent + 1];
  for (int64_t child = first; child < end; ++child) {
    const int64_t index = level.is_dense ? child - first : level.indices[child];
    expect(index >= 0 && index < level.extent);
    spread(levels.subspan(1), child, offset + index * level.stride, values, dense);
  }
}

}  // namespace

Tensor densified(const FileReader& file, const fb::SparsityParameters& layout,
                 const TensorType& type, ByteSpan values) {
  file.charge(type.bytes());
  Tensor dense = Tensor::zeros(type);
  if (type.elements() > 0) spread(levels_of(file, layout, type.shape), 0, 0, values, dense);
  return dense;
}

}  // namespace tg::tflite
