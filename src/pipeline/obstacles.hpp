#pragma once

#include "pipeline/host.hpp"
#include "quant/engine.hpp"
#include "target/target.hpp"

// What stands in the way of writing a model's files whatever the quantiser will choose. These look
// at the layers of a legalised float graph that have no integer form, also within branches and
// loops, and so can come before calibration.
namespace tg::pipeline {

/// Refuses, as unsupported, with each layer that a file of that format cannot hold.
void refuse_unwritable(const Graph& graph, quant::Dialect dialect);

/// Refuses in the same way for the file that a vendor's toolchain takes.
void refuse_beyond_vendor(const Graph& graph, const Vendor& vendor);

/// Refuses in the same way the layers that the CPU of the target's board cannot run.
void refuse_beyond_board(const Graph& graph, const Target& target, const HostOptions& options);

}  // namespace tg::pipeline
