#pragma once

#include <algorithm>
#include <vector>

#include "base/bytes.hpp"
#include "kernels/kernel_table.hpp"

namespace tg::kernels {

extern const IntegerKernels kEmulatedAvxVnniIntegers;
extern const FloatKernels kEmulatedAvx512Floats;
extern const IntegerKernels kEmulatedAvx512Integers;
extern const IntegerKernels kEmulatedAvx512VnniIntegers;

/// The tables that this processor has and, if it has AVX2, the later ones in emulation.
inline std::vector<KernelTable> tested_kernels() {
  std::vector<KernelTable> tables(available_kernels().begin(), available_kernels().end());
#ifdef __x86_64__
  if (tables.size() > 1) {
    tables.push_back({"emulated avx-vnni", kAvx2Floats, kEmulatedAvxVnniIntegers});
    if (!__builtin_cpu_supports("avx512bw"))
      tables.push_back({"emulated avx512", kAvx2Floats, kEmulatedAvx512Integers});
    tables.push_back({"emulated avx512-vnni", kEmulatedAvx512Floats, kEmulatedAvx512VnniIntegers});
  }
#endif
  return tables;
}

/// Bytes at an odd address, which end where their allocation ends.
class Misaligned {
 public:
  explicit Misaligned(size_t size) : bytes_(1 + size, 0x5a) {}
  explicit Misaligned(ByteSpan contents) : Misaligned(contents.size()) {
    std::ranges::copy(contents, data());
  }

  uint8_t* data() { return bytes_.data() + 1; }
  std::span<uint8_t> span() { return std::span(bytes_).subspan(1); }
  Bytes contents() const { return {bytes_.begin() + 1, bytes_.end()}; }

 private:
  Bytes bytes_;
};

}  // namespace tg::kernels
