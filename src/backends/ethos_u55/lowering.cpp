#include "backends/ethos_u55/parts.hpp"
#include "backends/ethos_u55/precedent.hpp"
#include "backends/ethos_u55/weight_order.hpp"
#include "compiler/lower/operators.hpp"

namespace tg::ethos_u::u55 {
namespace {

class IntegerLowerer final : public compiler::Lowerer {
 public:
  explicit IntegerLowerer(const Npu& npu) : npu_(npu) { abilities.slopes = Slopes::Negative; }

  void lower(compiler::Emitter& emitter) const override { lower_to_integer_kernels(emitter); }

  std::vector<Matrix::Traversal> traversals(const Matrix& convolution) const override {
    using enum Matrix::Traversal;
    Matrix matrix = convolution;
    if (needs_taps_first(matrix)) return {TapsFirst};
    matrix.blocking.block = matrix.output.shape;
    const auto padded = [&](Matrix::Traversal traversal) {
      matrix.traversal = traversal;
      return padded_weight_count(matrix, npu_);
    };
    const int64_t channels_first = padded(ChannelsFirst);
    const int64_t taps_first = padded(TapsFirst);
    if (4 * channels_first < 3 * taps_first) return {ChannelsFirst};
    if (4 * taps_first < 3 * channels_first) return {TapsFirst};
    return {ChannelsFirst, TapsFirst};
  }

  bool takes_unsigned(const Matrix& matrix) const override { return has_usual_types({matrix}); }

 private:
  const Npu& npu_;
};

}  // namespace

std::unique_ptr<compiler::Lowerer> make_lowerer(const Npu& npu) {
  return std::make_unique<IntegerLowerer>(npu);
}

}  // namespace tg::ethos_u::u55
