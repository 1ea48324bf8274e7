#pragma once

#include "pipeline/host.hpp"
#include "quant/engine.hpp"
#include "target/target.hpp"

// These functions refuse a model whose files cannot be written, whatever the quantiser will choose.
// They look at the layers of a legalised float graph that have no integer form, also within
// branches and loops, and so can run before calibration.
namespace tg::pipeline {

/// Refuses, as unsupported, with each layer that a file of that format cannot hold.
void refuse_unwritable(const Graph& graph, quant::Dialect dialect);

/// Refuses, as unsupported, the layers that the file for a vendor's toolchain cannot hold.
void refuse_beyond_vendor(const Graph& graph, const Vendor& vendor);

/// Refuses, as unsupported, the layers that the CPU of the target's board cannot run.
void refuse_beyond_board(const Graph& graph, const Target& target, const HostOptions& options);

}  // namespace tg::pipeline
