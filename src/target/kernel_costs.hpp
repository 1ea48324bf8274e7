#pragma once

#include "target/section.hpp"

namespace tg {

/// The instructions that one runtime's CPU kernels take for each unit of work.
/// targets/ethos-u55-128.toml explains the fields.
struct KernelCosts {
  std::string runtime;
  double cycles_per_instruction = 0;
  double per_layer = 0;
  double per_mac8 = 0;
  double per_mac16 = 0;
  double per_float_mac = 0;
  double per_depthwise_mac = 0;
  double per_pooled_tap = 0;
  double per_result = 0;
  double per_patch_row = 0;
  double per_look_up = 0;
  double per_quantised_element = 0;
  double per_other_element = 0;
  double per_lstm_operation = 0;
  double per_copied_byte = 0;
};

/// Reads the table of `host` that has the runtime's name.
KernelCosts read_kernel_costs(Section& host, const std::string& runtime);

}  // namespace tg
