#pragma once

#include "api/building/build.hpp"
#include "base/file.hpp"

// What the commands do for a vendor profile.
namespace tg::api {

/// Refuses, as bad input, to write `path` in `dialect` if the options' target takes the other.
void require_vendors_format(const Options& options, quant::Dialect dialect,
                            const std::string& path);

/// Gives the model file that the vendor's toolchain takes.
Bytes vendor_file(const Built& built);

/// Gives the vendor's model file, and adds to `summary` the command that takes it from `folder`.
std::vector<OutputFile> vendor_files(const Built& built, const std::string& folder,
                                     profile::Summary& summary);

/// Gives the summary, with the vendor's next command if `path` is for a vendor's toolchain.
profile::Summary summary_of_written(const Built& built, const std::string& path);

}  // namespace tg::api
