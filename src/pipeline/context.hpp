#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>
#include "base/thread_pool.hpp"

namespace tg::pipeline {

/// The stages after which the IR can be dumped, in their order.
inline constexpr const char* kStageNames[] = {"load",  "simplify", "legalise", "quantize",
                                              "lower", "schedule", "encode"};

/// A Dump is called when a stage has ended. It calls `text` only if it wants that stage's IR.
using Dump = std::function<void(std::string_view stage, const std::function<std::string()>& text)>;

/// The threads that stages work on, and their only way to speak to the caller. No hook is empty.
struct Context {
  std::shared_ptr<ThreadPool> pool;
  std::function<void(const std::string&)> note = [](const std::string&) {};
  std::function<void(const std::string& step, int64_t done, int64_t total)> progress =
      [](const std::string&, int64_t, int64_t) {};
  Dump dump = [](std::string_view, const std::function<std::string()>&) {};
  /// The notes that also belong in a report.
  std::vector<std::string> warnings;

  void warn(std::string text) { note(warnings.emplace_back(std::move(text))); }
};

}  // namespace tg::pipeline
