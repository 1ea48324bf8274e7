#pragma once

#include <arm_neon.h>

#include "kernels/simd/vectors.hpp"

namespace tg::kernels::simd {

struct Neon : Portable<16> {
  static constexpr int kRegisters = 32;

  TG_INLINE static Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  TG_INLINE static Floats square_root(Floats values) { return vsqrtq_f32(values); }
  TG_INLINE static Floats read_halves(const uint8_t* at) {
    return vcvt_f32_f16(read<float16x4_t>(at));
  }
  TG_INLINE static void write_halves(uint8_t* at, Floats values) {
    write(at, vcvt_f16_f32(values));
  }

  TG_INLINE static Ints widen(Bytes bytes) {
    return as<Ints>(vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8(as<uint8x16_t>(bytes))))));
  }
  TG_INLINE static Ints read_widened(const uint8_t* at) {
    return widen(as<Bytes>(vdupq_n_u32(read<uint32_t>(at))));
  }
  TG_INLINE static void zip_bytes(const Bytes (&rows)[4], uint8_t* to) {
    vst4q_s8(reinterpret_cast<int8_t*>(to), (int8x16x4_t{{rows[0], rows[1], rows[2], rows[3]}}));
  }
  TG_INLINE static Bytes narrow(Ints a, Ints b, Ints c, Ints d) {
    return vqmovn_high_s16(vqmovn_s16(vqmovn_high_s32(vqmovn_s32(a), b)),
                           vqmovn_high_s32(vqmovn_s32(c), d));
  }

  TG_INLINE static Longs multiply_even(Unsigned a, Unsigned b) {
    return vmull_u32(vmovn_u64(as<uint64x2_t>(a)), vmovn_u64(as<uint64x2_t>(b)));
  }
  TG_INLINE static Ints upper_halves(Longs even, Longs odd) {
    return vtrn2q_s32(as<int32x4_t>(even), as<int32x4_t>(odd));
  }
  TG_INLINE static Ints dot_pairs(Ints sums, Ints inputs, Ints weights) {
    const auto x = as<int16x8_t>(inputs), w = as<int16x8_t>(weights);
    const Ints pairs =
        vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(w)), vmull_high_s16(x, w));
    return as<Ints>(as<Unsigned>(sums) + as<Unsigned>(pairs));
  }

  TG_INLINE static Bytes16 pick(Bytes16 bytes, Bytes16 picks) {
    return vqtbl1q_s8(bytes, as<uint8x16_t>(picks));
  }
  TG_INLINE static Bytes look_up(const uint8_t* table, Bytes indices) {
    uint8x16_t found{};
    TG_UNROLL for (int first = 0; first < 256; first += 64) {
      found = vqtbx4q_u8(found, vld1q_u8_x4(table + first),
                         as<uint8x16_t>(indices ^ static_cast<int8_t>(first)));
    }
    return as<Bytes>(found);
  }
};

}  // namespace tg::kernels::simd
