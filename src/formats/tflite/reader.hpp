#pragma once

#include <map>
#include <string>

#include "formats/model.hpp"
#include "graph/graph.hpp"

namespace tg::tflite {

/// The verified graph of a .tflite file. `input_shapes` replaces the shapes of the inputs it names.
/// An operator that we cannot evaluate becomes ops::Foreign, and `ethos-u` becomes ops::Delegate.
/// `signature` names the entry point; by default it is the first. `keeps_builtins` is that of
/// ReadOptions, and always holds for a file with a memory plan.
/// A damaged file is bad input. One that cannot be carried whole is unsupported.
Graph read(ByteSpan file, const std::map<std::string, Shape>& input_shapes = {},
           const std::string& signature = {}, bool keeps_builtins = false);

/// The shapes for read() that `options` give to the axes which the file leaves open.
std::map<std::string, Shape> input_shapes(ByteSpan file, const ReadOptions& options);

}  // namespace tg::tflite
