#pragma once

#include "formats/model.hpp"
#include "runtime/bundle.hpp"

namespace tg {

/// A model that is ready to run: CPU operators and Delegate nodes, and the target that those are
/// for.
struct Package {
  Graph graph;
  Target target;

  /// Also looks into the branches of an If.
  bool has_npu_calls() const { return tg::has_npu_calls(graph); }
};

/// Writes a .tgx with one shape and one plan.
Bytes write_package(const Package& package);

/// A graph that was read from a model file, for the NPU that it was compiled for or else the CPU.
Package with_own_target(Graph graph);

/// Whether a path names a package, by its name and its first bytes. A pipe is left unread.
bool names_package(const std::string& path);

/// What a file holds for given options.
struct Opened {
  Package package;
  /// Set if the file is a package. The graph is then the main plan of `variant`.
  std::shared_ptr<const Bundle> bundle;
  size_t variant = 0;
  /// The only deployment that can run the file's NPU calls, if its format says so.
  std::string_view runtime;
};

/// A package or a model, told apart by content. A model's target is the NPU that it was compiled
/// for, or else the CPU. A package's variant is the one for `options.shapes` and the samples, by
/// choose_variant(), and without those the first.
Opened open_file(const std::string& path, const ReadOptions& options, bool may_pad = false);

}  // namespace tg
