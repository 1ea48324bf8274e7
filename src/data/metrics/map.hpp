#pragma once

#include "data/metrics/detector.hpp"
#include "data/metrics/metric.hpp"

namespace tg::metrics {

/// Mean average precision as COCO defines it: precision at 101 levels of recall, averaged over the
/// classes that `truth` has and over the overlaps from 0.5 to 0.95, or with `only_half` at 0.5.
std::unique_ptr<Metric> mean_precision_metric(std::string name, const Detector& detector,
                                              std::vector<std::vector<labels::Object>> truth,
                                              bool only_half);

}  // namespace tg::metrics
