#pragma once

#include "quant/calibrate/runner.hpp"

namespace tg::quant {

/// Estimates the SQNR that a build's worst output will have on other samples, less half a standard
/// error. A search that went by the measured SQNR alone would end on the luckiest build.
///
/// A classifier's noise comes from the few samples that lie near a tie. So for a model that gives
/// one softmax, the errors in each sample's logits are tried on the logits of all samples, rank by
/// rank. They are counted from the uncompressed build, whose own errors are mostly harmless cuts in
/// samples that are far from a tie. Its noise is added as it is measured.
class Outlook {
 public:
  /// A build must do well on each of `sets`. The model and the machine must outlive this.
  Outlook(const Graph& model, const Graph& plain, std::vector<Samples> sets,
          const Machine& machine);

  double sqnr_db(const Graph& build) const;

 private:
  const Graph& model_;
  std::vector<Samples> sets_;
  const Machine& machine_;
  // The rest is for a classifier.
  std::vector<std::vector<float>> bases_;  ///< The model's logits, each row from its largest down.
  std::vector<std::vector<std::vector<float>>> logits_;  ///< The plain build's, by set and sample.
  std::vector<double> plain_ratios_;                     ///< Its noise over the signal, by set.
};

}  // namespace tg::quant
