#include "runtime/shape_cache.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "formats/model.hpp"
#include "graph/state.hpp"
#include "runtime/shapes.hpp"

namespace tg::runtime {
namespace {

std::vector<tensorglass::TensorInfo> ports(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<tensorglass::TensorInfo> infos;
  for (const ValueId id : ids) {
    const Value& value = graph.values[id];
    infos.emplace_back(tensor_info(value.name, value.type)).open_axes = value.open_axes;
  }
  return infos;
}

/// Prefers a CPU plan that gives the main plan's results.
std::optional<size_t> fallback_of(const Variant& variant) {
  std::optional<size_t> found;
  for (size_t i = 1; i < variant.plans.size(); ++i) {
    const Plan& plan = variant.plans[i];
    if (has_npu_calls(plan.graph)) continue;
    if (!found || (plan.is_exact && !variant.plans[*found].is_exact)) found = i;
  }
  return found;
}

/// Deferred weights are packed once for all shapes.
int64_t own_bytes(const Variant& variant) {
  constexpr int64_t kNodeBytes = 2048;
  int64_t bytes = 0;
  for (const Plan& plan : variant.plans) {
    for_each_graph(plan.graph, [&](const Graph& graph) {
      bytes += kNodeBytes * std::ssize(graph.nodes);
      for (const Value& value : graph.values)
        bytes += value.data && !value.data->is_deferred() ? value.type.bytes() : 0;
    });
  }
  return bytes;
}

bool is_outdated(const Loaded& loaded) {
  return loaded.successor.valid() &&
         loaded.successor.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

tensorglass::TensorInfo tensor_info(const std::string& name, const TensorType& type) {
  const Quantisation quant = type.quant.value_or(Quantisation());
  return {name,         std::string(dtype_name(type.dtype)),
          type.shape,   static_cast<size_t>(type.bytes()),
          quant.scales, quant.zero_points,
          quant.axis};
}

ShapeCache::ShapeCache(const Offer& first, Setup setup)
    : setup_(std::move(setup)), bundle_(first.successor.valid() ? nullptr : first.bundle) {
  put(first);
}

std::shared_ptr<Loaded> ShapeCache::look_up(std::span<const Shape> shapes,
                                            std::span<const Shape> decided) {
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Loaded>& loaded : loaded_) {
    if (!std::ranges::equal(loaded->shapes, shapes) ||
        !std::ranges::equal(loaded->decided, decided))
      continue;
    loaded->used = ++uses_;
    return loaded;
  }
  return nullptr;
}

std::shared_ptr<Loaded> ShapeCache::find(std::span<const Shape> shapes,
                                         std::span<const Shape> decided) {
  const std::optional<size_t> variant =
      bundle_ && decided.empty() ? find_variant(*bundle_, shapes, setup_.pads) : std::nullopt;
  if (variant) shapes = bundle_->input_shapes(*variant);
  std::shared_ptr<Loaded> loaded = look_up(shapes, decided);
  if (loaded && !is_outdated(*loaded)) return loaded;

  const std::lock_guard lock(loading_);
  if ((loaded = look_up(shapes, decided))) {
    // A failure in compiling is thrown here, so that the CPU never stands in for good.
    return is_outdated(*loaded) ? put({loaded->successor.get()}, {}, loaded->signature) : loaded;
  }
  if (!variant && setup_.source) return put(setup_.source(shapes, decided), decided);
  return put({bundle_, choose_variant(*bundle_, shapes, setup_.pads)});
}

void ShapeCache::check_programs(const Bundle& bundle, const Variant& variant) const {
  const Target& target = setup_.device_target ? *setup_.device_target : bundle.target();
  if (!target.npu || (bundle.is_checked() && target.text == bundle.target().text)) return;
  for (const Plan& plan : variant.plans) check_calls(plan.graph, target, setup_.checks);
}

std::shared_ptr<Loaded> ShapeCache::put(const Offer& offer, std::span<const Shape> decided,
                                        std::shared_ptr<const Signature> signature) {
  Variant variant = offer.bundle->variant(offer.variant);
  if (!setup_.loads_all_plans) {
    const std::optional<size_t> fallback = fallback_of(variant);
    const bool keeps = fallback && setup_.loads_fallback && has_npu_calls(variant.plans[0].graph);
    if (keeps) std::swap(variant.plans[1], variant.plans[*fallback]);
    variant.plans.resize(keeps ? 2 : 1);
  }
  check_programs(*offer.bundle, variant);
  const Graph& graph = variant.plans[0].graph;
  if (!signature) {
    signature = std::make_shared<Signature>(
        Signature{ports(graph, graph.inputs), ports(graph, graph.outputs), !decided.empty()});
  }
  auto loaded =
      std::make_shared<Loaded>(Loaded{offer.bundle->input_shapes(offer.variant),
                                      graph.types(graph.inputs),
                                      std::move(signature),
                                      setup_.loads_fallback ? fallback_of(variant) : std::nullopt,
                                      has_state(graph),
                                      offer.successor,
                                      {decided.begin(), decided.end()},
                                      setup_.source && is_probe(graph)});
  loaded->parts.resize(loaded->parts_missing = setup_.lanes);
  loaded->bytes = own_bytes(variant) * static_cast<int64_t>(setup_.lanes);
  loaded->variant = std::make_shared<Variant>(std::move(variant));

  // These are destroyed after the lock is released, since a destructor may wait for a compiler.
  std::vector<std::shared_ptr<Loaded>> dropped;
  const std::lock_guard lock(mutex_);
  loaded->used = ++uses_;
  int64_t bytes = loaded->bytes;
  for (const std::shared_ptr<Loaded>& other : std::exchange(loaded_, {})) {
    const bool is_replaced = other->shapes == loaded->shapes && other->decided == loaded->decided;
    (is_replaced ? dropped : loaded_).push_back(other);
    bytes += is_replaced ? 0 : other->bytes;
  }
  while (loaded_.size() >= kFewestShapes && bytes > kMostBytes) {
    const auto oldest = std::ranges::min_element(loaded_, {}, &Loaded::used);
    bytes -= dropped.emplace_back(*oldest)->bytes;
    loaded_.erase(oldest);
  }
  return loaded_.emplace_back(loaded);
}

Loaded::Part& ShapeCache::part(Loaded& loaded, Lane& lane, size_t number) {
  Loaded::Part& part = loaded.parts[number];
  if (!part.executors.empty()) return part;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Variant> variant = loaded.variant;
  Loaded::Part made;
  for (const Plan& plan : variant->plans)
    made.plans.push_back({names_.insert(plan.name).first->c_str(), plan.is_exact, plan.sqnr_db});
  lock.unlock();
  for (size_t i = 0; i < made.plans.size(); ++i) {
    made.executors.push_back(lane.load(variant->plans[i]));
    made.plans[i].usage = lane.estimate(variant->plans[i].graph);
  }
  for (const TensorType& type : loaded.input_types)
    made.copies.emplace_back(setup_.pads || type.dtype == DType::Bool ? type.bytes() : 0);
  lock.lock();
  // The weights that kernels have packed are then held only once.
  if (--loaded.parts_missing == 0) loaded.variant.reset();
  return part = std::move(made);
}

}  // namespace tg::runtime
