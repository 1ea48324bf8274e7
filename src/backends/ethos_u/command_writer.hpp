#pragma once

#include <optional>

#include "backends/ethos_u/commands.hpp"
#include "npu/instruction_set.hpp"

namespace tg::ethos_u {

/// Faults, saying that there is no encoding for `what`, unless it `holds`.
void require(bool holds, std::string_view what);

/// Refuses what only described NPUs have.
void require_integer_core(const Instruction& instruction);

/// The bits of a *_BROADCAST register for an operand of a kernel.
int64_t broadcast_bits(const Extent& operand, const Extent& output);

/// Writes commands, leaving out those that would not change their register.
class CommandWriter {
 public:
  /// `set` must outlive it.
  CommandWriter(const RegisterSet& set, int address_bits)
      : set_(set), address_bits_(address_bits) {}

  void start(Operation operation, int64_t parameter = 0);
  /// `value` has `bits` bits, signed or not. With a data word, its bits from 32 up are the
  /// parameter.
  void set(Register code, int64_t value, int bits = 16);
  void set_address(Register code, int64_t value) { set(code, value, address_bits_); }
  /// The register will be written again, whatever it holds.
  void forget(Register code) { values_[RegisterSet::slot(code)].reset(); }

  /// Writes a map's type, layout and zero point. `other_bits` go to its precision register.
  void write_encoding(const MapRegisters& names, const FeatureMap& map, int64_t other_bits);
  void write_place(const MapRegisters& names, const FeatureMap& map);
  void write_output_shape(const Extent& shape);
  void write_window(const Matrix& matrix);
  /// Writes the two addresses and the length of a run. The bits go to the two region registers.
  void write_ends(const Transfer& transfer, int64_t length, int64_t source_bits,
                  int64_t destination_bits);

  /// Appends the stop, and gives the whole payload.
  Bytes finish(const Identity& identity);

 private:
  /// Returns the axis's bits of KERNEL_STRIDE.
  int64_t write_axis(const AxisRegisters& names, const KernelAxis& axis);

  const RegisterSet& set_;
  int address_bits_;
  Bytes bytes_;
  std::array<std::optional<int64_t>, RegisterSet::kSlots> values_;
};

}  // namespace tg::ethos_u
