#pragma once

#include "api/prepare.hpp"
#include "api/quantiser.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/thread_pool.hpp"
#include "compiler/compile.hpp"
#include "data/samples/samples.hpp"
#include "formats/onnx/writer.hpp"
#include "report/summary.hpp"
#include "runtime/npu_call.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::api {

using tensorglass::Options;

/// What the jobs for several shapes of one model have in common.
struct Family {
  Family();

  /// At the shape that was calibrated.
  std::optional<Samples> calibration;
  std::optional<Samples> validation;
  std::optional<Decisions> decisions;
  std::shared_ptr<compiler::ConstantPool> constants;
};

/// What every command starts with: the user's file, read and made ready for the target.
class Job {
 public:
  enum class Needs : uint8_t {
    Report,          ///< Results, and what each of the scheduler's techniques gained.
    Results,         ///< True ones, so a float model must come with samples.
    Structure,       ///< Only where layers run, and what they take.
    Layers,          ///< Likewise, and what stands in the way if the model does not compile.
    Model,           ///< The legalised graph, not compiled.
    QuantisedModel,  ///< Likewise, and a float model must come with samples.
    Source,          ///< The legalised graph, not even quantised.
    Reading,         ///< Only the graph as it was read, and the data.
  };

  /// `data_path`, if not empty, has the samples that the model will run on. `dialect` counts only
  /// for a target without an NPU. A job is for one shape; those for others share its `family`.
  Job(std::string path, const std::string& data_path, const Options& options, Needs needs,
      quant::Dialect dialect = quant::Dialect::Tflite, std::shared_ptr<Family> family = nullptr);

  const Package& package() const { return compiled_ ? compiled_->package : package_; }
  /// Set if this job compiled the model for an NPU.
  const std::optional<compiler::Compiled>& compiled() const { return compiled_; }
  /// For Needs::Source: the graph before it was simplified.
  const Graph& as_read() const { return as_read_; }
  bool came_compiled() const { return came_compiled_; }
  /// Set if package() is the main plan of a variant of a bundle, as that came.
  const std::shared_ptr<const Bundle>& bundle() const { return bundle_; }
  size_t variant() const { return variant_; }
  /// For Needs::Reading: takes what has been compiled from the graph earlier.
  void adopt(std::shared_ptr<const Bundle> bundle);
  /// If it is compiled(): what from.
  const Graph& quantised() const { return package_.graph; }
  /// The simplified graph, if there are samples to judge on or further plans to make.
  const std::optional<Graph>& source() const { return source_; }
  /// Compiles once more, with these layers on the CPU too.
  compiler::Compiled compile_with_on_cpu(const std::vector<std::string>& layers) const;
  const Family& family() const { return *family_; }
  const Options& options() const { return options_; }
  const std::optional<Samples>& data() const { return data_; }
  const std::optional<Samples>& calibration() const { return calibration_; }
  const std::optional<Samples>& validation() const { return validation_; }
  /// Set if this job quantised the model on samples, or converted it. It has the final figures.
  const std::optional<report::QuantisationSummary>& quantisation() const { return quantisation_; }
  /// Of what the job gives against the model as it came, whatever has changed its results.
  const report::Fidelity& fidelity() const { return fidelity_; }
  /// The narrow types that the constants were rounded for.
  onnx::Storage storage() const;
  Quantiser quantiser() {
    return {options_, package_.target, dialect_, {calibration_, validation_, data_}, pool_};
  }
  /// The user's files, which no output may replace.
  std::vector<std::string> input_paths() const;
  int64_t nodes_read() const { return nodes_read_; }
  /// The first warnings of summary(), which the user has had as notes.
  const std::vector<std::string>& warnings() const { return warnings_; }
  void warn(std::string text);
  ThreadPool& pool() { return pool_; }
  Checks checks() const {
    return options_.strict && !(bundle_ && bundle_->is_checked()) ? Checks::Strict
                                                                  : Checks::BoundsOnly;
  }
  /// The executor takes over the constants, so that it can free those that it has packed. After
  /// that, package() has none.
  cpu::Executor take_executor();
  report::Summary summary() const;

  /// Runs `body`; errors name the user's file.
  template <class Body>
  decltype(auto) naming_file(const Body& body) const {
    return in_context([&] { return printable(path_); }, body);
  }

 private:
  void note(const std::string& text) const;
  void open(const Data& data, const std::optional<Target>& target);
  // In job_samples.cpp.
  Data read(const std::string& path) const;
  std::optional<Samples> bind(const std::string& path, Data data, int64_t cache_bytes) const;
  void pad(Data& data) const;
  void take_samples(Data calibration, Needs needs);
  bool calibrate_at_their_shape(const Data& calibration);
  void check_preprocessing();
  void survey(const std::optional<Samples>& samples, const std::string& path);

  void reshape_ports();
  void check_options_on_file() const;
  void prepare(Needs needs, quant::Dialect file_dialect);
  /// Rewrites the graph for the board's CPU, and says whether its results stay the same.
  bool fit_exactly_to_host();
  /// Whether a quantised graph compiles within the caps and the pins.
  bool compiles_within(Graph graph, compiler::Options planning) const;
  void compile_if_possible(compiler::Options planning, Needs needs);
  compiler::Compiled compile(const compiler::Options& planning,
                             std::vector<std::string>& warnings) const;
  void quantise(Quantiser& own, Needs needs);
  void round_without_samples(Quantiser& own);
  void quantise_for_vendor(Quantiser& own, Needs needs);  // In vendor.cpp.
  // In job_accuracy.cpp. `legalised` is the graph before it was quantised.
  void judge(const Quantiser& own, const Graph& legalised, std::vector<std::string> changes,
             bool host_differs);

  std::string path_;
  Options options_;
  quant::Dialect dialect_;
  ThreadPool pool_;
  std::shared_ptr<Family> family_;
  Package package_;
  bool came_compiled_ = false;
  std::shared_ptr<const Bundle> bundle_;
  size_t variant_ = 0;
  std::optional<Graph> source_;
  Graph as_read_;
  std::optional<Samples> data_;
  std::optional<Samples> calibration_;
  std::optional<Samples> validation_;
  std::optional<compiler::Compiled> compiled_;
  std::optional<report::QuantisationSummary> quantisation_;
  std::optional<report::QuantisationSummary> accuracy_;  ///< Likewise, for any change of results.
  report::Fidelity fidelity_;
  int64_t nodes_read_ = 0;
  std::map<std::string, std::vector<std::string>> rewrites_;
  std::vector<std::string> warnings_;
};

}  // namespace tg::api
