#pragma once

#include "tensorglass/tensorglass.hpp"

// What quantize() and diagnose() do for a language model.
namespace tg::api {

tensorglass::Report quantise_language(const std::string& path, const std::string& output_path,
                                      const tensorglass::Options& options);

tensorglass::Report diagnose_language(const std::string& path, const tensorglass::Options& options,
                                      const std::string& quantised_path);

}  // namespace tg::api
