#pragma once

#include "api/building/build.hpp"
#include "base/file.hpp"

namespace tg::api {

/// Tests the compiled model against the reference evaluation, and gives the files for its
/// board under their bare names. A described NPU has none.
std::vector<OutputFile> board_files(const Built& built, profile::Summary& summary);

/// Does so for a board that has no NPU. The summary gets its memory, inputs and outputs.
std::vector<OutputFile> core_files(const Built& built, profile::Summary& summary);

}  // namespace tg::api
