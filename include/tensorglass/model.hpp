#pragma once

#include "tensorglass/session.hpp"
#include "tensorglass/summary.hpp"

#pragma GCC visibility push(default)

// Models and results as values. Nothing here writes a file, except CompiledModel::save().
namespace tensorglass {

class CompiledModel;

/// An ONNX, TFLite or PyTorch model, compiled or not, or a package. Copies share its bytes.
class Model {
 public:
  /// The file is read by each call that needs it, as is its external data.
  static Model from_file(std::string path);
  /// Messages and reports call the model `name`. It can have no external data.
  static Model from_bytes(std::vector<uint8_t> contents, std::string name = "model");

  /// Says where each layer runs. A float model without samples is quantised on random inputs.
  Summary inspect(const Options& options = {}) const;
  /// Makes the package, the reports and the files for the board of `options.target`.
  CompiledModel compile(const Options& options) const;
  /// Runs every sample of `inputs`, and gives an array for each output.
  std::vector<Array> run(std::vector<Array> inputs, Options options = {}) const;
  Session open_session(Options options = {}, const SessionOptions& session = {}) const;

  /// Gives the path under which any command with these options finds the model.
  const std::string& lend_to(Options& options) const;

 private:
  std::string name_;
  /// The contents are null for a model in a file.
  std::shared_ptr<const std::vector<uint8_t>> contents_;
};

/// All that `tensorglass compile` makes. Copies share it.
class CompiledModel {
 public:
  const Summary& summary() const;
  /// What the command prints.
  const Report& report() const;
  /// The contents of each file by its name, such as "model.tflite" and "report.html".
  const std::map<std::string, std::vector<uint8_t>>& files() const;
  /// The package, model.tgx, which runs without being compiled again.
  Model package() const;
  /// Writes the files into the folder in one step, in place of those of an earlier build.
  void save(const std::string& folder) const;

  struct State;
  explicit CompiledModel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace tensorglass

#pragma GCC visibility pop
