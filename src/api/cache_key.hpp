#pragma once

#include "runtime/package.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::api {

/// False, with a note, if one of `paths` or of the options' files is a pipe, which can be read only
/// once, or if the options have callbacks, whose contents cannot be known.
bool is_cacheable(std::vector<std::string> paths, const tensorglass::Options& options);

/// A hash of all that decides what the model at `path` compiles to: the program's version, the
/// model's file and its graph as it was `read`, the target, the options, and the contents of the
/// files that those name. They must be cacheable.
std::string cache_key(const std::string& path, const Package& read,
                      const tensorglass::Options& options);

}  // namespace tg::api
