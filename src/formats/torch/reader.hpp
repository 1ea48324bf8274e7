#pragma once

#include "formats/model.hpp"

// The .pt2 files of torch.export.save(). Nothing in them is unpickled.
namespace tg::torch {

/// Whether a zip archive is such a file, or is meant to be one by its name.
bool is_program(ByteSpan contents, const std::string& path);

/// Buffers that the program changes become variables.
Graph read(ByteSpan contents, const ReadOptions& options = {});

}  // namespace tg::torch
