#pragma once

#include "api/building/build.hpp"
#include "base/file.hpp"

// What the commands do for a vendor profile.
namespace tg::api {

/// Refuses, as bad input, to write `path` in `dialect` if the options' target takes the other.
void require_vendors_format(const Options& options, quant::Dialect dialect,
                            const std::string& path);

/// The file that the toolchain takes.
Bytes vendor_file(const Built& built);

/// That file under its name in `folder`. The summary gets the command to run next.
std::vector<OutputFile> vendor_files(const Built& built, const std::string& folder,
                                     profile::Summary& summary);

/// The summary, with that command if `path` is for a vendor's toolchain.
profile::Summary summary_of_written(const Built& built, const std::string& path);

}  // namespace tg::api
