#include "data/metrics/map.hpp"

#include <algorithm>
#include <bitset>
#include <map>

namespace tg::metrics {
namespace {

using labels::Object;

constexpr int kOverlapLevels = 10;
constexpr int kRecallSteps = 100;

/// How one detection fared at each level of overlap.
struct Outcome {
  float score;
  int64_t sample;
  std::bitset<kOverlapLevels> is_right;
  std::bitset<kOverlapLevels> is_ignored;
};

struct ClassRecord {
  int64_t objects = 0;
  std::vector<Outcome> outcomes;
};

/// `record` has its outcomes by falling score.
double average_precision(const ClassRecord& record, int level) {
  // The precision when each further object is found, and then the best from there on.
  std::vector<double> precisions;
  double tried = 0;
  for (const Outcome& outcome : record.outcomes) {
    if (!outcome.is_ignored[level]) ++tried;
    if (outcome.is_right[level]) precisions.push_back(double(precisions.size() + 1) / tried);
  }
  for (size_t i = precisions.size(); i-- > 1;)
    precisions[i - 1] = std::max(precisions[i - 1], precisions[i]);
  double sum = 0;
  for (int step = 0; step <= kRecallSteps; ++step) {
    const int64_t needed =
        std::max<int64_t>((step * record.objects + kRecallSteps - 1) / kRecallSteps, 1);
    if (needed <= std::ssize(precisions)) sum += precisions[needed - 1];
  }
  return sum / (kRecallSteps + 1);
}

class MeanPrecision final : public Metric {
 public:
  MeanPrecision(std::string name, const Detector& detector, std::vector<std::vector<Object>> truth,
                int levels)
      : name_(std::move(name)), detector_(detector), truth_(std::move(truth)), levels_(levels) {}

  std::string name() const override { return name_; }

  void add(int64_t sample, std::span<const Tensor> outputs) override {
    const std::vector<Object>& objects = truth_.at(sample);
    for (const Object& object : objects) records_[object.label].objects += !object.is_crowd;
    std::vector<std::bitset<kOverlapLevels>> is_taken(objects.size());
    for (const Detection& detection : detector_.detect(outputs)) {
      Outcome outcome{detection.score, sample};
      for (int level = 0; level < levels_; ++level) {
        const double least = 0.5 + 0.05 * level;
        std::optional<size_t> match;
        double best = least;
        bool is_in_crowd = false;
        for (size_t i = 0; i < objects.size(); ++i) {
          if (objects[i].label != detection.label || is_taken[i][level]) continue;
          const double shared = overlap(detection.box, objects[i].box, objects[i].is_crowd);
          if (objects[i].is_crowd) {
            is_in_crowd |= shared >= least;
          } else if (shared >= best) {
            best = shared, match = i;
          }
        }
        if (match) is_taken[*match][level] = outcome.is_right[level] = true;
        outcome.is_ignored[level] = !match && is_in_crowd;
      }
      records_[detection.label].outcomes.push_back(outcome);
    }
  }

  double finish() override {
    double sum = 0, terms = 0;
    for (auto& [label, record] : records_) {
      if (record.objects == 0) continue;
      // By sample among equal scores, so that the order of add() does not matter.
      std::stable_sort(record.outcomes.begin(), record.outcomes.end(),
                       [](const Outcome& a, const Outcome& b) {
                         return a.score != b.score ? a.score > b.score : a.sample < b.sample;
                       });
      for (int level = 0; level < levels_; ++level, ++terms)
        sum += average_precision(record, level);
    }
    records_.clear();
    return terms == 0 ? 0 : 100 * sum / terms;
  }

 private:
  std::string name_;
  Detector detector_;
  std::vector<std::vector<Object>> truth_;
  int levels_;
  std::map<int64_t, ClassRecord> records_;
};

}  // namespace

std::unique_ptr<Metric> mean_precision_metric(std::string name, const Detector& detector,
                                              std::vector<std::vector<Object>> truth,
                                              bool only_half) {
  return std::make_unique<MeanPrecision>(std::move(name), detector, std::move(truth),
                                         only_half ? 1 : kOverlapLevels);
}

}  // namespace tg::metrics
