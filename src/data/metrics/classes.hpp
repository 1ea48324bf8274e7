#pragma once

#include "data/labels/masks.hpp"
#include "data/metrics/metric.hpp"
#include "data/metrics/scores.hpp"

namespace tg::metrics {

/// The share of samples whose class in `truth` is among the `k` best. Equal scores rank by class,
/// as argmax has them. `note` is told, once, if the labels seem to be off by one.
std::unique_ptr<Metric> top_k_metric(std::string name, const ClassOutput& output, int64_t k,
                                     std::vector<int64_t> truth, Note note);

/// Intersection over union of each class over all samples' pixels, averaged over the classes that
/// the truth or the model has anywhere.
std::unique_ptr<Metric> mean_iou_metric(std::string name, const ClassOutput& output,
                                        std::vector<labels::Mask> truth);

}  // namespace tg::metrics
