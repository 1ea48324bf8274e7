#pragma once

#include "quant/compress/compressor.hpp"
#include "quant/policy/outlook.hpp"
#include "quant/policy/referee.hpp"

namespace tg::quant {

/// Finds how far a model's weights are compressed, by bisection on Compression::weight_sqnr_db. It
/// keeps the builds that it tries as a curve. Its arguments must outlive it.
class CompressionSearch {
 public:
  /// `plain` is the model without compression.
  CompressionSearch(Judged plain, const Compressor& compressor, const Referee& referee,
                    const Consumer& consumer);

  /// Compresses as far as the referee's budget allows, and as leaves an outlook of `min_sqnr_db`.
  void spend(const Outlook& outlook, std::optional<double> min_sqnr_db);
  /// Compresses as little as lets the model fit its flash. It is a Fault if nothing does.
  void fit();

  /// The result has the curve, and is the plain model if no other was taken.
  Judged finish() &&;

 private:
  Judged build(const Compression& compression) const;
  Footprint add_to_curve(const Judged& build);
  /// Goes towards more compression after a build for which `has_room`, and else towards less. Gives
  /// the least setting that had room.
  std::optional<double> bisect(Compression::Goal goal,
                               const std::function<bool(const Judged&)>& has_room);

  Judged best_;
  const Compressor& compressor_;
  const Referee& referee_;
  const Consumer& consumer_;
  std::vector<QuantisationSummary::CurvePoint> curve_;
};

}  // namespace tg::quant
