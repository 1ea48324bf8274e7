#pragma once

#include "runtime/package.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::api {

/// Gives false, with a note, if the options have callbacks, since those cannot be hashed.
bool is_cacheable(const tensorglass::Options& options);

/// A hash of all that decides what the model at `path` compiles to: the program's version, the
/// model's file and its graph as it was `read`, the target, the options, and the contents of the
/// files that those name. This thread's InputFiles must keep them, so that the bytes that are
/// hashed are those that are compiled.
std::string cache_key(const std::string& path, const Package& read,
                      const tensorglass::Options& options);

}  // namespace tg::api
