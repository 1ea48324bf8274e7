#pragma once

#include <future>
#include <mutex>
#include <set>

#include "runtime/lane.hpp"
#include "runtime/npu_call.hpp"
#include "runtime/placement.hpp"

namespace tg::runtime {

using tensorglass::Signature;

/// An input or an output, as the public API describes it.
tensorglass::TensorInfo tensor_info(const std::string& name, const TensorType& type);

/// What runs one set of input shapes.
struct Offer {
  std::shared_ptr<const Bundle> bundle;
  size_t variant = 0;
  /// If this future is valid, the offer only stands in until it is ready. Its first variant then
  /// takes over.
  std::shared_future<std::shared_ptr<const Bundle>> successor;
};

/// Makes an offer for shapes that the session's first offer lacks. `decided` is as in ReadOptions.
using ShapeSource =
    std::function<Offer(std::span<const Shape> shapes, std::span<const Shape> decided)>;

/// One variant, ready to run.
struct Loaded {
  /// One lane's part. Only the holder of that lane touches it.
  struct Part {
    /// Each plan's executor. The list is empty until the part is loaded.
    std::vector<std::unique_ptr<cpu::Executor>> executors;
    std::vector<PlanFacts> plans;
    std::vector<Bytes> copies;  ///< Room for a copy of each input that is padded or Bool.
  };

  std::vector<Shape> shapes;
  std::vector<TensorType> input_types;
  std::shared_ptr<const Signature> signature;
  std::optional<size_t> fallback;  ///< The plan for the CPU alone.
  bool has_state = false;
  std::shared_future<std::shared_ptr<const Bundle>> successor;
  std::vector<Shape> decided;
  bool is_probe = false;    ///< It only finds the next of the values that decide shapes.
  std::vector<Part> parts;  ///< There is one part for each lane.

  // Only the shape cache touches the rest.
  std::shared_ptr<const Variant> variant;  ///< The variant is kept until every lane has its part.
  size_t parts_missing = 0;
  int64_t used = 0;
  int64_t bytes = 0;  ///< An estimate of the memory that no other shape shares.
};

/// The shapes that a session has loaded, of which the least recently used goes first. Its
/// functions may be called from many threads.
class ShapeCache {
 public:
  /// More shapes than this are kept only while their sizes add up to at most the bytes below.
  static constexpr size_t kFewestShapes = 16;
  static constexpr int64_t kMostBytes = 64 << 20;

  struct Setup {
    size_t lanes = 1;
    bool pads = false;
    /// If this is false, the cache loads only the main plan and the fallback.
    bool loads_all_plans = true;
    bool loads_fallback = true;
    Checks checks = Checks::Strict;
    /// If set, programs must suit this, in place of their bundle's target.
    std::optional<Target> device_target;
    ShapeSource source;
  };

  ShapeCache(const Offer& first, Setup setup);

  /// Gives the first offer as it came, whatever has become of its successor. Call it only before
  /// any find().
  std::shared_ptr<Loaded> first() const { return loaded_.front(); }

  /// Gives the variant for these shapes. It allocates nothing if that is loaded.
  std::shared_ptr<Loaded> find(std::span<const Shape> shapes, std::span<const Shape> decided = {});
  /// The part of the lane with that number, which the caller holds. It allocates nothing if that is
  /// loaded.
  Loaded::Part& part(Loaded& loaded, Lane& lane, size_t number);

 private:
  std::shared_ptr<Loaded> look_up(std::span<const Shape> shapes, std::span<const Shape> decided);
  std::shared_ptr<Loaded> put(const Offer& offer, std::span<const Shape> decided = {},
                              std::shared_ptr<const Signature> signature = {});
  void check_programs(const Bundle& bundle, const Variant& variant) const;

  Setup setup_;
  /// The first offer's bundle, unless that offer only stands in.
  std::shared_ptr<const Bundle> bundle_;
  std::mutex loading_;  ///< This lock is taken before `mutex_`.
  std::mutex mutex_;
  std::vector<std::shared_ptr<Loaded>> loaded_;
  int64_t uses_ = 0;
  std::set<std::string> names_;
};

}  // namespace tg::runtime
