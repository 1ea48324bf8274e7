#pragma once

#include "graph/graph.hpp"
#include "graph/nested.hpp"
#include "target/target.hpp"

namespace tg {

class MappedFile;

/// A graph that runs a model at one set of input shapes.
struct Plan {
  std::string name;
  Graph graph;
  /// The plan gives the main plan's results bit for bit, if both run as cpu_setup() says.
  bool is_exact = true;
  /// The SQNR of its worst output against the source model, measured when compiling on validation
  /// or calibration samples, if there are any. It is infinite if they are equal.
  std::optional<double> sqnr_db;
  /// The plan has no NPU calls, and computes on the CPU what the main plan does, in the NPU's
  /// arithmetic.
  bool stands_in_for_npu = false;
};

/// One set of input shapes. plans[0] is the main one: "npu", or "cpu" if it has no NPU calls. All
/// have the same inputs and outputs, and different names.
struct Variant {
  std::vector<Plan> plans;
};

/// A checked .tgx, memory-mapped if it is large, or its like in memory. It has at least one
/// variant, and all have inputs of the same names and ranks. Copies share their contents, and const
/// members may be called from many threads. Errors name the file.
class Bundle {
 public:
  static std::shared_ptr<const Bundle> open(const std::string& path);
  static std::shared_ptr<const Bundle> open(const std::string& path,
                                            std::shared_ptr<const MappedFile> file);
  static std::shared_ptr<const Bundle> from_bytes(Bytes file);
  Bundle(Target target, std::vector<Variant> variants);

  const Target& target() const { return target_; }
  size_t size() const;
  // The next three functions parse no graph.
  const std::vector<std::string>& input_names() const;
  const std::vector<Shape>& input_shapes(size_t variant) const;
  /// The stamp that to_bytes() was given.
  const std::string& stamp() const;

  /// Parses a variant on demand. Plans and variants share their constants' storage.
  Variant variant(size_t index) const;
  Plan main_plan(size_t variant) const;

  /// The .tgx file, which sections.hpp describes.
  Bytes to_bytes(std::string_view stamp = {}) const;

  /// The caller must have checked that the programs suit `target`.
  Bundle with_target(Target target) const;
  /// Whether its programs are known to pass Checks::Strict: the compiler has just made them, or
  /// they come from its cache.
  bool is_checked() const { return is_checked_; }
  Bundle as_checked() const;

 private:
  class Contents;

  explicit Bundle(std::shared_ptr<const Contents> contents);

  std::shared_ptr<const Contents> contents_;
  Target target_;
  bool is_checked_ = false;
};

/// Makes a variant that has the graph as its only plan.
Variant sole_plan(Graph graph);

/// The bytes of the constants of all the bundle's plans, without sharing and with it.
struct Sharing {
  int64_t apart = 0;
  int64_t stored = 0;
};
Sharing constant_sharing(const Bundle& bundle);

}  // namespace tg
