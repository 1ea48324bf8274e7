#pragma once

#include "base/file.hpp"
#include "language/model.hpp"
#include "runtime/bundle.hpp"
#include "runtime/package.hpp"

// A language model's .tgx is the container of runtime/sections.hpp, with three sections.
//
// - `language` is JSON. It has the fields of the Decoder and of the TextSetup, and `tensors`, which
//   lists each tensor's `name` and `shape`. A matrix also has its format, as `element`, `group`,
//   `wide_scales` and `offsets`.
// - `tokenizer` is the tokenizer.json.
// - `weights` has the tensors in the order of that list, each padded to a multiple of 64 bytes.
//
// A compiled model's .tgx is an ordinary package, whose two sets of shapes are the decode and the
// prompt graph of language/fixed_runner.hpp. It also has these three sections, for the tensors that
// stay on the host. The first is then named `language.host`.
namespace tg::language {

inline constexpr std::string_view kCompiledSection = "language.host";

/// Gives an executor whose NPU calls go to a simulator.
using Simulate = std::function<cpu::Executor(Package, ThreadPool&)>;

Bytes write_package(const Decoder& decoder, const TextSetup& text);

/// The weights stay in the file.
Model read_package(const std::shared_ptr<const MappedFile>& file);

/// `host` must have the context of the graphs.
Bytes write_compiled(const Bundle& graphs, const Decoder& host, const TextSetup& text);
Model read_compiled(const std::shared_ptr<const MappedFile>& file, const Simulate& simulate);

}  // namespace tg::language
