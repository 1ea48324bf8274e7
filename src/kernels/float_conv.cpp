#include "kernels/float_conv.hpp"

#include <fmt/core.h>
#include "base/hash.hpp"
#include "base/math.hpp"
#include "kernels/float_methods.hpp"

namespace tg::kernels {

const FloatKernels& kernels_for(int64_t channels, const FloatKernels& kernels) {
  constexpr int kLeastLanes = 8;
  const FloatKernels* other = kernels.narrower;
  if (!other || other->dense.lanes < kLeastLanes) return kernels;
  const bool wastes_less =
      5 * round_up(channels, other->dense.lanes) < 4 * round_up(channels, kernels.dense.lanes);
  return wastes_less ? *other : kernels;
}

std::vector<Panel> panels_of(int64_t channels, const DenseKernel& kernel) {
  const int64_t vectors = ceil_div(channels, kernel.lanes);
  const int64_t count = ceil_div(vectors, kernel.panel_vectors);
  std::vector<Panel> panels;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = vectors * i / count * kernel.lanes;
    const int64_t end = vectors * (i + 1) / count * kernel.lanes;
    panels.push_back({first, std::min(end, channels) - first, end - first});
  }
  return panels;
}

std::string FloatWeights::identity() const {
  if (tensor_) return tensor_->storage->identity();
  return content_hash({reinterpret_cast<const uint8_t*>(numbers_.data()), numbers_.size_bytes()});
}

std::string packing_key(const ConvMethod& method, const FloatFilter& filter,
                        const FloatKernels& kernels) {
  return fmt::format("{} {} {} {} {} {} {}", method.name, filter.weights.identity(),
                     FloatWeights(filter.bias).identity(), method.geometry.out_channels,
                     filter.groups, kernels.dense.lanes, kernels.dense.panel_vectors);
}

FloatConv::FloatConv(ConvGeometry geometry, const FloatFilter& filter, const KernelTable& table) {
  ConvGeometry& g = geometry;
  g.depthwise = filter.groups == g.in_channels && filter.groups == g.out_channels;
  const FloatKernels& kernels =
      kernels_for(g.out_channels / (g.depthwise ? 1 : filter.groups), table.floats);
  if (g.depthwise) method_ = make_float_depthwise(g, filter, kernels);
  g.depthwise = false;
  if (!method_) method_ = make_winograd(g, filter, kernels);
  if (!method_) method_ = make_float_dense(g, filter, kernels);
}

}  // namespace tg::kernels
