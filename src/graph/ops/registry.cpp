#include "graph/op.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/bfloat16.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/blocks.hpp"
#include "graph/ops/cached_attention.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/cumulative_sum.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/detections.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/l2_normalisation.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/log_softmax.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/noise.hpp"
#include "graph/ops/non_max_suppression.hpp"
#include "graph/ops/non_zero.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/rescale.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/scatter.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/svdf.hpp"
#include "graph/ops/table.hpp"
#include "graph/ops/top_k.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/trim.hpp"
#include "graph/ops/unary.hpp"

namespace tg {
namespace {

template <class... Ops>
std::unique_ptr<Op> make_one_of(std::string_view name) {
  std::unique_ptr<Op> op;
  ((name == Ops::kName ? op.reset(new Ops) : void()), ...);
  return op;
}

}  // namespace

std::unique_ptr<Op> make_op(std::string_view name) {
  using namespace ops;
  return make_one_of<ArgMax, Attention, Bfloat16, Binary, BlockGather, BlockProduct,
                     CachedAttention, Cast, Clamp, Compare, Concat, Conv, ConvTranspose, Convert,
                     CumulativeSum, Custom, Detections, Foreign, FullyConnected, Gather, Hybrid, If,
                     L2Normalisation, LayerNorm, LogSoftmax, Loop, Lstm, MatMul, NonMaxSuppression,
                     Noise, NonZero, Normalise, Delegate, Pad, Pool, ReadState, Reduce, Rescale,
                     RescaledBinary, Reshape, Resize, Scatter, Scratch, Select, Slice, Softmax,
                     Svdf, Table, TopK, Transpose, Trim, Unary, WriteState>(name);
}

}  // namespace tg
