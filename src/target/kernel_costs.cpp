#include "target/kernel_costs.hpp"

namespace tg {

KernelCosts read_kernel_costs(Section& host, const std::string& runtime) {
  Section section = host.section(runtime);
  const auto count = [&](const char* key) { return section.number(key, 0, 1e6); };
  const KernelCosts costs{
      .runtime = runtime,
      .cycles_per_instruction = section.number("cycles_per_instruction", 1e-3, 1e3),
      .per_layer = count("per_layer"),
      .per_mac8 = count("per_mac8"),
      .per_mac16 = count("per_mac16"),
      .per_float_mac = count("per_float_mac"),
      .per_depthwise_mac = count("per_depthwise_mac"),
      .per_pooled_tap = count("per_pooled_tap"),
      .per_result = count("per_result"),
      .per_patch_row = count("per_patch_row"),
      .per_look_up = count("per_look_up"),
      .per_quantised_element = count("per_quantised_element"),
      .per_other_element = count("per_other_element"),
      .per_lstm_operation = count("per_lstm_operation"),
      .per_copied_byte = count("per_copied_byte")};
  section.finish();
  return costs;
}

}  // namespace tg
