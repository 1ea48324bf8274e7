#pragma once

#include "backends/vendor/forecast.hpp"
#include "compiler/compile.hpp"
#include "compiler/deployment.hpp"
#include "compiler/memory/memory_use.hpp"
#include "data/samples/samples.hpp"
#include "quant/diagnose/difference.hpp"
#include "quant/policy/summary.hpp"

namespace tg::profile {

struct LayerRow {
  std::string name;
  std::vector<std::string> folded;  ///< Further layers of the source that became part of this one.
  std::string op;
  std::string output;
  std::string device;                 ///< "npu", "cpu" or "application".
  std::string reason;                 ///< Why the layer is not on the NPU.
  std::vector<std::string> rewrites;  ///< How the layer was made to fit the NPU.
};

using compiler::memory_use;
using compiler::MemoryUse;

/// An output against the one that was expected.
struct Comparison {
  std::string name;
  quant::Difference difference;
};

/// An If, and what each of its branches takes.
struct Choice {
  std::string layer;
  double then_cycles = 0;
  double else_cycles = 0;
};

/// What is expected of a vendor's toolchain, and how to go on.
struct VendorSummary {
  vendors::Forecast forecast;
  std::string checked_against;
  /// The file and the command are empty unless the toolchain's file was written.
  std::string file;
  std::string next_command;
};

/// What `compile` and `inspect` say about a model.
struct Summary {
  std::string file;
  std::string target;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<TensorSpec> board_inputs;
  std::vector<TensorSpec> board_outputs;
  /// The layouts of the board's inputs and outputs, as port_layouts() gives them.
  std::vector<std::string> board_input_layouts;
  std::vector<std::string> board_output_layouts;
  Deployment::Traits deployment;
  std::vector<LayerRow> layers;
  int64_t npu_calls = 0;
  std::optional<MemoryUse> memory;
  std::vector<std::string> kernels;  ///< The firmware must have these kernels.
  /// The figures, choices, gains and curve are known only for a model that was compiled just now.
  std::optional<compiler::Figures> figures;
  std::vector<Choice> choices;
  std::vector<compiler::Gain> gains;
  std::vector<compiler::Point> curve;
  std::optional<quant::QuantisationSummary> quantisation;
  std::vector<std::string> warnings;
  std::optional<VendorSummary> vendor;
  /// A described NPU's simulated outputs for one input, compared with the reference evaluation.
  std::vector<Comparison> self_test;

  int64_t count_on(std::string_view device) const;
};

/// Describes a node of the package that is neither an NPU call nor its memory.
LayerRow off_npu_row(const Package& package, const Uses& uses, const Node& node, bool is_compiled);

/// Summarises a file as it is, whoever compiled it.
Summary summarise(const std::string& file, const Package& package);
Summary summarise(const std::string& file, const compiler::Compiled& compiled);

}  // namespace tg::profile
