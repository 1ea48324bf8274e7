#pragma once

#include "formats/onnx/writer.hpp"
#include "quant/engine.hpp"
#include "target/target.hpp"

namespace tg::pipeline {

/// Rewrites what LiteRT lacks, as standard_file() does first for a TFLite file.
void to_litert_form(Graph& graph, bool is_quantised);

/// Writes the graph as an ONNX or a TFLite file. `is_quantised` says that we chose its number
/// types. Throws Unsupported with the layers that the format cannot hold, and a remedy.
Bytes standard_file(const Graph& graph, quant::Dialect dialect, const onnx::Storage& storage,
                    bool is_quantised);

/// The file that a vendor's toolchain takes. Throws Unsupported with the layers that it cannot
/// hold, and a remedy.
Bytes vendor_file(const Graph& graph, const Vendor& vendor, const onnx::Storage& storage);

/// Gives what a runtime computes from the standard file. It is `graph` itself if the file cannot
/// hold that, or has other inputs or outputs.
Graph read_back(const Graph& graph, quant::Dialect dialect, bool is_quantised);

}  // namespace tg::pipeline
