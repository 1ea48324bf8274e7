#pragma once

#include <map>
#include <memory>

#include "base/memo.hpp"
#include "npu/instruction_set.hpp"

namespace tg::compiler {

/// By the hash of a layer's weights, the channels in each of the slices in which they are stored.
/// It is 0 for whole ones.
using Slicings = std::map<size_t, int64_t>;

size_t hash_of(const Weights& weights);

/// Encodes weights, each part of them once for each order, however many plans ask. Threads may
/// estimate and encode at once.
class WeightStore {
 public:
  using Source = std::shared_ptr<const Weights>;
  struct Size {
    int64_t weights = 0;
    int64_t scales = 0;

    int64_t total() const { return weights + scales; }
  };
  /// Offsets are within `bytes`.
  struct Streams {
    std::shared_ptr<const Bytes> bytes;
    std::vector<ByteRange> weights;
    std::vector<ByteRange> channel_scales;
  };

  /// With `has_one_order`, blocks and traversals make no difference to the encoding.
  WeightStore(const InstructionSet& isa, bool has_one_order)
      : isa_(isa), has_one_order_(has_one_order) {}

  bool has_one_order() const { return has_one_order_; }

  /// Plans should cut these weights as earlier programs did, and so share their encoding.
  void follow(Slicings earlier) { earlier_ = std::move(earlier); }
  std::optional<int64_t> earlier_slicing(const Weights& weights) const;

  /// The first source that had these contents. Only such ones are recognised below.
  Source intern(Source weights);
  /// About what all of the weights take encoded, from a sample of their channels. The first matrix
  /// that asks decides it.
  Size estimate(const Matrix& matrix, const Source& weights);
  /// For `slice`, which is tuned and gives the channels from `first` on.
  const Streams& encode(const Matrix& slice, const Source& weights, int64_t first);

 private:
  Size sampled_size(const Matrix& matrix, const Source& weights) const;

  const InstructionSet& isa_;
  bool has_one_order_;
  Slicings earlier_;
  std::multimap<size_t, Source> by_hash_;
  Memo<std::map<Source, Size>> estimates_;
  Memo<std::map<std::pair<Source, std::vector<int64_t>>, Streams>> encoded_;
};

}  // namespace tg::compiler
