#include "api/options/validation.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/labels/classes.hpp"
#include "data/metrics/classes.hpp"
#include "data/metrics/map.hpp"
#include "quant/calibrate/playback.hpp"

namespace tg::api {
namespace {

using metrics::ClassOutput;
using metrics::Detector;
using metrics::Metric;
using tensorglass::CustomMetric;
using tensorglass::Options;

/// Without labels, the float model's detections from this score on are the truth.
constexpr float kTrueScore = 0.3F;

bool asks_for_map(const Options& options) { return lower_case(options.metric).starts_with("map"); }

class Callback final : public Metric {
 public:
  Callback(CustomMetric custom, const Graph& graph, const Samples& samples)
      : custom_(std::move(custom)), ports_(output_specs(graph)), samples_(samples) {
    if (!custom_.add || !custom_.finish) bad_input("a CustomMetric needs both add and finish");
  }

  std::string name() const override { return custom_.name; }

  void add(int64_t sample, std::span<const Tensor> outputs) override {
    std::vector<CustomMetric::Output> reals;
    for (const Tensor& output : outputs)
      reals.push_back({ports_.at(reals.size()).name, output.type.shape, output.reals()});
    custom_.add(samples_.row(sample), reals);
  }

  double finish() override {
    const double score = custom_.finish();
    if (!std::isfinite(score)) bad_input("the metric {} gave {}", quote(custom_.name), score);
    return score;
  }

 private:
  CustomMetric custom_;
  std::vector<TensorSpec> ports_;
  Samples samples_;
};

/// Scores each of several sequences, which has one label, by its last step.
class LastSteps final : public Metric {
 public:
  LastSteps(const Samples& samples,
            const std::function<std::unique_ptr<Metric>(const Samples&)>& make) {
    std::vector<int64_t> sequences;
    for (int64_t index = 0; index < samples.count(); ++index) {
      if (!samples.ends_sequence(index)) continue;
      places_[index] = std::ssize(sequences);
      sequences.push_back(samples.sequence_of(index));
    }
    if (sequences.empty())
      bad_input("each sequence has one label, and too few are left to score; give --validate");
    ends_ = samples.last_steps().subset(sequences);
    metric_ = make(*ends_);
  }

  std::string name() const override { return metric_->name(); }
  void add(int64_t sample, std::span<const Tensor> outputs) override {
    if (places_.contains(sample)) metric_->add(places_.at(sample), outputs);
  }
  double finish() override { return metric_->finish(); }

 private:
  std::map<int64_t, int64_t> places_;  ///< From an index among all steps to one among the last.
  std::optional<Samples> ends_;
  std::unique_ptr<Metric> metric_;
};

class MetricMaker {
 public:
  MetricMaker(const Options& options, const Graph& graph, const Samples& samples,
              cpu::Executor& source)
      : options_(options),
        graph_(graph),
        samples_(samples),
        source_(source),
        note_(options.note ? options.note : [](const std::string&) {}),
        names_(options.classes_path.empty() ? labels::ClassNames()
                                            : labels::ClassNames(options.classes_path)),
        anchors_(options.anchors_path.empty() ? labels::Anchors()
                                              : labels::read_anchors(options.anchors_path)) {}

  std::unique_ptr<Metric> make() const {
    std::string word = lower_case(options_.metric.empty() ? likely_metric() : options_.metric);
    std::erase_if(word, [](char c) { return c == '-' || c == '_'; });
    if (word == "map" || word == "map50") return mean_precision(word == "map50");
    if (!options_.anchors_path.empty()) bad_input("--anchors has no effect here: it is for mAP");
    if (word == "miou") return mean_iou();
    int64_t k = 0;
    const char* end = word.data() + word.size();
    if (word.starts_with("top") && std::from_chars(&word[3], end, k).ptr == end && k > 0)
      return top_k(k);
    bad_input("there is no metric {}; there are top1, top5 or any top-K, map, map50 and miou",
              quote(options_.metric));
  }

 private:
  bool has_labels() const { return !options_.labels_path.empty(); }
  labels::Source source() const {
    return {options_.labels_path, samples_, names_, note_, options_.arrays};
  }
  std::string title(const std::string& name) const {
    return has_labels() ? name : name + " agreement";
  }

  std::string outputs_text() const {
    std::vector<std::string> parts;
    for (const TensorSpec& port : output_specs(graph_))
      parts.push_back(quote(port.name) + " " + describe(port.type));
    return join(parts, ", ");
  }

  std::string likely_metric() const {
    const std::optional<Detector> detector = Detector::of(graph_, anchors_);
    if (detector && detector->is_evident()) return "map";
    if (!metrics::classifier_outputs(graph_).empty()) return "top1";
    const std::string& path = options_.labels_path;
    if (!has_labels()) {
      bad_input("its outputs do not tell what to measure: {}. Give --metric map or --metric miou",
                outputs_text());
    }
    const auto is_text = [](const std::string& name) { return ending_of(name) == ".txt"; };
    const bool has_boxes = is_folder(path)
                               ? detector && std::ranges::any_of(list_files(path).names, is_text)
                               : ending_of(path) == ".json";
    return has_boxes ? "map" : "miou";
  }

  ClassOutput first_of(const std::vector<ClassOutput>& outputs, const char* need) const {
    if (outputs.empty()) unsupported("{}, but the model gives {}", need, outputs_text());
    if (outputs.size() > 1) {
      note_(fmt::format("judging by the output {}",
                        quote(graph_.values[graph_.outputs[outputs[0].index]].name)));
    }
    return outputs[0];
  }

  /// What `take` makes of the float model's outputs for each sample.
  template <class Truth, class Take>
  std::vector<Truth> float_answers(const Take& take) const {
    std::vector<Truth> answers;
    quant::Playback playback(source_, samples_);
    for (int64_t i = 0; i < samples_.count(); ++i) {
      answers.push_back(take(playback.run(i)));
      if (options_.progress) options_.progress("Running the float model", i + 1, samples_.count());
    }
    return answers;
  }

  int64_t classes(const ClassOutput& output) const {
    return output.holds_numbers && !names_.empty() ? std::min(names_.count(), output.classes())
                                                   : output.classes();
  }

  std::unique_ptr<Metric> top_k(int64_t k) const {
    const ClassOutput output = first_of(metrics::classifier_outputs(graph_),
                                        "top-k needs an output of shape [1, classes]");
    if (k > 1 && k >= output.channels) {
      bad_input("top-{} needs more than {} scores, but the model gives {}", k, k, output.channels);
    }
    std::vector<int64_t> truth =
        has_labels()
            ? labels::read_classes(source(), classes(output))
            : float_answers<int64_t>([&](Tensors outputs) { return output.decide(outputs)[0]; });
    return metrics::top_k_metric(title(fmt::format("top-{}", k)), output, k, std::move(truth),
                                 has_labels() ? note_ : nullptr);
  }

  std::unique_ptr<Metric> mean_iou() const {
    const ClassOutput output = first_of(
        metrics::segmenter_outputs(graph_),
        "mIoU needs an output of shape [1, classes, H, W], [1, H, W, classes] or [1, H, W]");
    const auto to_mask = [&](Tensors outputs) {
      labels::Mask mask;
      for (const int32_t label : output.decide(outputs)) mask.append(label);
      return mask;
    };
    // If a model gives class numbers and there are no class names, 255 must still stand for no
    // class.
    constexpr int64_t kBelowVoid = 255;
    const int64_t count = output.holds_numbers && names_.empty() ? kBelowVoid : classes(output);
    return metrics::mean_iou_metric(title("mIoU"), output,
                                    has_labels() ? labels::read_masks(source(), count, output.grid)
                                                 : float_answers<labels::Mask>(to_mask));
  }

  std::unique_ptr<Metric> mean_precision(bool only_half) const {
    using Objects = std::vector<labels::Object>;
    std::optional<Detector> detector = Detector::of(graph_, anchors_);
    if (!detector) {
      unsupported(
          "mAP needs decoded boxes: [1, N, 4] beside scores [1, N, classes] or beside lists of "
          "classes and scores, or YOLO's rows in one output; or the raw head of YOLOv5, YOLOv8, "
          "YOLOX or SSD. The model gives {}; export it with its box decoding, or judge it by SQNR "
          "or a callback",
          outputs_text());
    }
    detector->learn(quant::Playback(source_, samples_).run(0), names_.count());
    note_("taking the outputs as " + detector->describe());
    const auto to_objects = [&](Tensors outputs) {
      Objects objects;
      for (const metrics::Detection& found : detector->detect(outputs)) {
        if (found.score >= kTrueScore && metrics::overlap(found.box, found.box) > 0)
          objects.push_back({found.box, found.label});
      }
      return objects;
    };
    std::vector<Objects> truth = has_labels() ? labels::read_boxes(source(), detector->classes())
                                              : float_answers<Objects>(to_objects);
    if (std::ranges::all_of(truth, &Objects::empty)) {
      bad_input("mAP needs samples that show objects, but {}",
                has_labels() ? "the labels have none"
                             : fmt::format("the float model scores none {} or more", kTrueScore));
    }
    return metrics::mean_precision_metric(title(only_half ? "mAP50" : "mAP"), *detector,
                                          std::move(truth), only_half);
  }

  const Options& options_;
  const Graph& graph_;
  const Samples& samples_;
  cpu::Executor& source_;
  Note note_;
  labels::ClassNames names_;
  labels::Anchors anchors_;
};

}  // namespace

std::unique_ptr<Metric> make_metric(const Options& options, const Graph& graph,
                                    const Samples& samples, cpu::Executor& source) {
  if (options.custom_metric)
    return std::make_unique<Callback>(*options.custom_metric, graph, samples);
  if (!options.classes_path.empty() && options.labels_path.empty() && !asks_for_map(options))
    bad_input("--classes names the classes of --labels, so give that too");
  if (options.labels_path.empty() || !samples.has_labels_by_sequence())
    return MetricMaker(options, graph, samples, source).make();
  return std::make_unique<LastSteps>(samples, [&](const Samples& ends) {
    return MetricMaker(options, graph, ends, source).make();
  });
}

tensorglass::Options without_scoring(tensorglass::Options options) {
  options.labels_path.clear();
  if (!options.quantising.max_drop) {
    options.metric.clear();
    options.custom_metric.reset();
    options.anchors_path.clear();
  }
  if (!asks_for_map(options)) options.classes_path.clear();
  return options;
}

}  // namespace tg::api
