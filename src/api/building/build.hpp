#pragma once

#include "api/building/load.hpp"
#include "profile/summary.hpp"

namespace tg::api {

/// What the stages have made of a command's inputs.
struct Built : Inputs, pipeline::Build {
  /// The options that the stages had. They are empty for a file that is taken as it is.
  pipeline::BuildOptions stages;
};

/// Takes the file as it is, without any stage.
Built as_it_is(LoadedModel loaded);

enum class Quantisation : uint8_t { IfAsked, Required };

/// Simplifies, legalises and quantises a model, for a model file. A compiled file stays as it is.
Built convert(LoadedModel loaded, Quantisation quantisation);

/// What a command allows or wants of compile(). By default a float model needs real calibration
/// samples.
struct Compiling {
  /// Only sizes and times count, so a float model may be quantised on random inputs.
  bool may_use_random_inputs = false;
  /// If the model does not compile, the summary says what stands in the way.
  bool may_fail = false;
  /// Also finds what each of the scheduler's techniques has gained.
  bool finds_gains = false;
};

/// Makes a model ready to run on its target. A file that is ready stays as it is.
Built compile(LoadedModel loaded, const Compiling& how = {});

/// If a vendor's model file has been written to `written_path`, the summary has the next command.
profile::Summary summarise(const Built& built, const std::string& written_path = "");

onnx::Storage storage_of(const Built& built);

/// The executor takes over the constants, so that it can free those that it has packed. After that,
/// `built` has only its package, without constants.
cpu::Executor take_executor(Built& built);

}  // namespace tg::api
