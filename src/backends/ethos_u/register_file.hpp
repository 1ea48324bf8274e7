#pragma once

#include <functional>
#include <optional>

#include "backends/ethos_u/commands.hpp"
#include "npu/instruction_set.hpp"

namespace tg::ethos_u {

/// The registers as the commands so far have left them. Their values after a reset are not public,
/// so reading one that the stream never set is a fault.
class RegisterFile {
 public:
  /// `set` must outlive it.
  RegisterFile(const RegisterSet& set, int address_bits) : set_(set), address_bits_(address_bits) {}

  /// Gives the instruction that an operation starts, or nothing if that is not complete yet.
  using Start = std::function<std::optional<Instruction>(uint16_t operation, int parameter)>;
  /// Goes through a payload, and leaves kernels and transfers to `start`. It faults if the payload
  /// is for another configuration, as the driver does.
  Program decode(ByteSpan payload, const LayerTable& layers, const Npu& npu,
                 const Identity& identity, const Start& start);

  bool is_set(Register code) const { return values_[RegisterSet::slot(code)].has_value(); }
  /// A register with a data word holds it in its low 32 bits, and the parameter above them.
  int64_t operator[](Register code) const;
  const char* name(Register code) const { return set_.find(code)->name; }

  int region_number(Register code) const {
    return static_cast<int>(kRegionNumber.of((*this)[code]));
  }
  int64_t address(Register code) const;
  int64_t stride(Register code) const;
  /// A number of 16 bits, which is signed if `type` is.
  int32_t number(Register code, DType type) const;

  Extent output_shape() const;
  Extent block() const;
  /// A map's type and zero point alone. The type has at most `most_bytes`.
  FeatureMap encoding(const MapRegisters& names, int most_bytes) const;
  /// `map` with its place in memory.
  FeatureMap placed(FeatureMap map, const MapRegisters& names, const Extent& shape) const;
  /// What is left of `shape` when the axes of a *_BROADCAST register have extent 1.
  Extent broadcast_shape(Register code, Extent shape) const;
  /// Reads the window of a matrix that has its output, and the shape of its input.
  void read_window(Matrix& matrix) const;
  /// One end of a transfer, with the size of one run.
  ByteRange transfer_end(Register region_code, Register address_code) const;

 private:
  KernelAxis axis(const AxisRegisters& names) const;

  const RegisterSet& set_;
  int address_bits_;
  std::array<std::optional<int64_t>, RegisterSet::kSlots> values_;
};

std::vector<Command> split_commands(ByteSpan payload, const RegisterSet& set);

}  // namespace tg::ethos_u
