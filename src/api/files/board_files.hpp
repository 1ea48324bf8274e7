#pragma once

#include "api/building/build.hpp"
#include "base/file.hpp"

namespace tg::api {

/// Tests the compiled model against the reference evaluation, and gives the files for its
/// board under their bare names. A described NPU has none.
std::vector<OutputFile> board_files(const Built& built, const Options& options,
                                    profile::Summary& summary);

}  // namespace tg::api
