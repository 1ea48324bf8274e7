#include "data/metrics/classes.hpp"

#include <cmath>
#include <utility>

#include "base/error.hpp"

namespace tg::metrics {
namespace {

class TopK final : public Metric {
 public:
  TopK(std::string name, const ClassOutput& output, int64_t k, std::vector<int64_t> truth,
       Note note)
      : name_(std::move(name)),
        output_(output),
        k_(k),
        truth_(std::move(truth)),
        note_(std::move(note)) {}

  std::string name() const override { return name_; }

  void add(int64_t sample, std::span<const Tensor> outputs) override {
    const int64_t label = truth_.at(sample);
    const int64_t best = output_.decide(outputs)[0];
    ++counts_.samples;
    counts_.hits += output_.channels == 1 ? best == label : is_among_best(outputs, label);
    counts_.one_above += best == label + 1;
    counts_.one_below += best == label - 1;
  }

  double finish() override {
    const Counts counts = std::exchange(counts_, {});
    const int64_t shifted = std::max(counts.one_above, counts.one_below);
    if (note_ && output_.classes() > 2 && counts.samples >= 8 && shifted * 2 > counts.samples) {
      std::exchange(note_, nullptr)(fmt::format(
          "for {} of {} samples the model's best class is the label {}", shifted, counts.samples,
          shifted == counts.one_above
              ? "plus 1; if its class 0 is the background, add 1 to the labels"
              : "minus 1; do the labels count from 1?"));
    }
    return 100 * double(counts.hits) / double(std::max<int64_t>(counts.samples, 1));
  }

 private:
  struct Counts {
    int64_t samples = 0;
    int64_t hits = 0;
    int64_t one_above = 0;
    int64_t one_below = 0;
  };

  bool is_among_best(std::span<const Tensor> outputs, int64_t label) const {
    const std::vector<float> scores = outputs[output_.index].reals();
    int64_t better = 0;
    for (int64_t other = 0; other < std::ssize(scores); ++other)
      better += other < label ? scores[other] >= scores[label] : scores[other] > scores[label];
    return better < k_ && !std::isnan(scores[label]);
  }

  std::string name_;
  ClassOutput output_;
  int64_t k_;
  std::vector<int64_t> truth_;
  Note note_;
  Counts counts_;
};

class MeanIou final : public Metric {
 public:
  MeanIou(std::string name, const ClassOutput& output, std::vector<labels::Mask> truth)
      : name_(std::move(name)),
        output_(output),
        truth_(std::move(truth)),
        areas_(output.classes()) {}

  std::string name() const override { return name_; }

  void add(int64_t sample, std::span<const Tensor> outputs) override {
    const std::vector<int32_t> decided = output_.decide(outputs);
    const int32_t* found = decided.data();
    for (const auto [label, length] : truth_.at(sample).runs) {
      for (int32_t i = 0; i < length && label != labels::Mask::kIgnored; ++i) {
        ++areas_[label].either;
        ++(found[i] == label ? areas_[label].both : areas_[found[i]].either);
      }
      found += length;
    }
  }

  double finish() override {
    double sum = 0, classes = 0;
    for (Areas& areas : areas_) {
      if (areas.either > 0) sum += double(areas.both) / double(areas.either), ++classes;
      areas = {};
    }
    return classes == 0 ? 0 : 100 * sum / classes;
  }

 private:
  /// The pixels that have a class in the truth and the model's answer, or in at least one of them.
  struct Areas {
    int64_t both = 0;
    int64_t either = 0;
  };

  std::string name_;
  ClassOutput output_;
  std::vector<labels::Mask> truth_;
  std::vector<Areas> areas_;
};

}  // namespace

std::unique_ptr<Metric> top_k_metric(std::string name, const ClassOutput& output, int64_t k,
                                     std::vector<int64_t> truth, Note note) {
  return std::make_unique<TopK>(std::move(name), output, k, std::move(truth), std::move(note));
}

std::unique_ptr<Metric> mean_iou_metric(std::string name, const ClassOutput& output,
                                        std::vector<labels::Mask> truth) {
  return std::make_unique<MeanIou>(std::move(name), output, std::move(truth));
}

}  // namespace tg::metrics
