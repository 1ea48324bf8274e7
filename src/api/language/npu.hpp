#pragma once

#include "base/file.hpp"
#include "tensorglass/comparing.hpp"

// Language models on an NPU.
namespace tg::api {

/// Gives the report and the files of `compile`. A vendor's next commands name them as if they were
/// in `folder`.
std::pair<tensorglass::Report, std::vector<OutputFile>> compile_language(
    const std::string& path, const std::string& folder, const tensorglass::Options& options);

/// The speed on each target at several lengths of the context.
tensorglass::Report time_language(const std::string& path,
                                  const std::vector<tensorglass::ComparisonRow>& targets,
                                  const tensorglass::Options& options);

}  // namespace tg::api
