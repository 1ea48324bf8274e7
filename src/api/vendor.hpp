#pragma once

#include "api/job.hpp"
#include "base/file.hpp"

// What the commands do for a vendor profile.
namespace tg::api {

/// Refuses, as bad input, to write `path` in `dialect` if the options' target takes the other.
void require_vendors_format(const Options& options, quant::Dialect dialect,
                            const std::string& path);

/// The file that the toolchain takes. Throws Unsupported with the layers that it cannot hold, and a
/// remedy.
Bytes vendor_file(const Graph& graph, const Vendor& vendor, const onnx::Storage& storage);
Bytes vendor_file(const Job& job);

/// That file under its name in `folder`. The summary gets the command to run next.
std::vector<OutputFile> vendor_files(const Job& job, const std::string& folder,
                                     report::Summary& summary);

/// The job's summary, with that command if `path` is for a vendor's toolchain.
report::Summary summary_of_written(const Job& job, const std::string& path);

}  // namespace tg::api
