#pragma once

#include "base/file.hpp"
#include "report/summary.hpp"

namespace tg::report {

/// One input for the board's file, and the output that it must give.
struct SelfTest {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

/// What the firmware is given beside the summary of a compiled model.
struct FirmwareSources {
  std::string prefix;  ///< Of its symbols; a C identifier.
  const Graph& board;
  ByteSpan file;
  std::span<const std::string> own_kernels;
  std::optional<SelfTest> self_test;
};

/// model.h, model.c and model_self_test.c; paths are bare file names.
std::vector<OutputFile> firmware_files(const Summary& summary, const FirmwareSources& sources);

/// Whether one of those files no longer matches the hash in its last line. Version 0.1.0 wrote
/// none.
bool is_edited(std::string_view source);

}  // namespace tg::report
