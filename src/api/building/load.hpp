#pragma once

#include "base/error.hpp"
#include "base/text.hpp"
#include "data/samples/samples.hpp"
#include "data/samples/windows.hpp"
#include "pipeline/build.hpp"
#include "runtime/npu_call.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::api {

using tensorglass::Options;

/// What a command wants a model for, as far as that changes how it is read and quantised.
struct Purpose {
  enum class Writes : uint8_t { Nothing, ModelFile, TargetFiles };

  /// The samples that the model will run on, unless it is empty.
  std::string input_path;
  /// The stages refuse early what these files cannot hold.
  Writes writes = Writes::Nothing;
  /// The format of a model file.
  quant::Dialect dialect = quant::Dialect::Integer;
  /// Even for a vendor's toolchain, TFLite's operators are expanded into ours.
  bool expands_builtins = false;
  /// The command only runs or describes the model, so that one for the host's CPU needs no form
  /// that a compiler or a writer takes.
  bool only_runs = false;
  /// For such a model, this is ReadOptions::decided.
  std::optional<std::vector<Shape>> decided;
};

/// What a command has been given, and what it has read besides the graph.
struct Inputs {
  std::string path;
  Options options;
  Purpose purpose;
  pipeline::Context context;
  quant::SampleSets samples;
  std::shared_ptr<pipeline::Family> family = std::make_shared<pipeline::Family>();
  /// The bundle is set if the model is the unchanged main plan of one of its variants.
  std::shared_ptr<const Bundle> bundle;
  size_t variant = 0;
  /// The file has NPU calls.
  bool came_compiled = false;
  int64_t nodes_read = 0;

  ThreadPool& pool() const { return *context.pool; }
  Checks checks() const;
  /// The user's files, which no output may replace.
  std::vector<std::string> paths() const;

  /// Runs `body`; errors name the user's file.
  template <class Body>
  decltype(auto) naming_file(const Body& body) const {
    return in_context([&] { return printable(path); }, body);
  }
};

/// A model as its file has it, for one set of shapes, with the target that the options ask for.
struct LoadedModel : Inputs {
  Package model;
  /// The file is a package that was built for this target, and no option changes its model.
  bool is_built = false;
  /// The calibration data, if it has been read for the model's shapes.
  std::optional<Data> calibration;
  Windows windows;  ///< Of the inputs that --stream has changed.
  /// take_samples() has added the calibration and validation samples.
  bool has_samples = false;
};

/// Reads the model and the samples that it will run on.
LoadedModel load(const std::string& path, const Options& options, const Purpose& purpose = {});

/// Does the same for a command that only runs the model. If the data decides shapes, they are those
/// for its one sample.
LoadedModel load_to_run(const std::string& path, const Options& options, Purpose purpose);

/// Refuses, as bad input, a file that came compiled.
void require_source(const Inputs& inputs);

/// Lets the user hear each note once, though a model may be read several times.
Options noting_once(Options options);

/// The options for reading or building something on the side, which the user need not hear of.
Options quiet(Options options);

}  // namespace tg::api
