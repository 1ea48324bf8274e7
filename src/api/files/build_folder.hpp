#pragma once

#include "api/options/option_rules.hpp"
#include "base/file.hpp"

namespace tg::api {

/// Atomically replaces the files that `compile` or `qualify` has in `folder` by `files`, whose
/// paths are plain names. Earlier files that are inputs now stay. It refuses to replace a file that
/// the command did not write, or that has been edited since.
void write_folder(Verb verb, const std::string& folder, std::vector<OutputFile> files,
                  const std::vector<std::string>& inputs);

/// Whether the file is a recipe, spelt just as we write one.
bool is_written_recipe(const std::string& path);

}  // namespace tg::api
