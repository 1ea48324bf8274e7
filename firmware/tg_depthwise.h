/* Depthwise convolutions. The weights are [y.taps, x.taps, out_channels], with a zero point of 0.
   A bias may be null, unless it is int32. */
#ifndef TG_DEPTHWISE_H
#define TG_DEPTHWISE_H

#include "tg_layer.h"

/* Computes one output, whose first real tap is at `corner`. `sum_type` is TG_INT32, TG_INT64 or
   TG_FLOAT32, and is also the type of the bias. */
TG_INLINE void tg_depthwise_element(enum tg_type x_type, enum tg_type weight_type,
                                    enum tg_type sum_type, const struct tg_layer* layer,
                                    const struct tg_run* run, int32_t channel, const void* x,
                                    int32_t corner, const void* weights, const void* bias, void* y,
                                    int32_t at) {
  const struct tg_window* window = &layer->window;
  const int32_t channels = layer->out_channels;
  const int32_t column_step = window->x.dilation * layer->in_channels;
  const int32_t row_step = window->y.dilation * window->x.input * layer->in_channels;
  int32_t narrow = 0;
  int64_t wide = 0;
  float real = 0;
  for (int32_t tap_y = run->rows.begin; tap_y < run->rows.end; ++tap_y) {
    int32_t source = corner + (tap_y - run->rows.begin) * row_step;
    int32_t tap = (tap_y * window->x.taps + run->columns.begin) * channels + channel;
    for (int32_t tap_x = run->columns.begin; tap_x < run->columns.end;
         ++tap_x, source += column_step, tap += channels) {
      if (sum_type == TG_FLOAT32) {
        real += ((const float*)x)[source] * ((const float*)weights)[tap];
        continue;
      }
      const int32_t product =
          (tg_load(x_type, x, source) - layer->x_zero_point) * tg_load(weight_type, weights, tap);
      if (sum_type == TG_INT32) narrow += product;
      if (sum_type == TG_INT64) wide += product;
    }
  }
  if (sum_type == TG_FLOAT32) {
    real += bias ? ((const float*)bias)[channel] : 0;
    ((float*)y)[at] = tg_limit_float(real, layer->min, layer->max);
  } else if (sum_type == TG_INT32) {
    narrow += ((const int32_t*)bias)[channel];
    tg_store_sum(x_type, layer, channel, narrow,
                 x_type == TG_INT16 ? layer->rounding : TG_ROUND_DOUBLE, y, at);
  } else {
    wide = tg_with_bias(wide, (const int64_t*)bias, channel);
    tg_store_sum(layer->y_type, layer, channel, wide, layer->rounding, y, at);
  }
}

TG_INLINE void tg_depthwise(enum tg_type x_type, enum tg_type weight_type, enum tg_type sum_type,
                            const struct tg_layer* layer, const void* x, const void* weights,
                            const void* bias, void* y) {
  const int32_t channels = layer->out_channels, multiplier = channels / layer->in_channels;
  for (struct tg_run run = {0}; tg_next_run(&layer->window, &run);) {
    for (int32_t pixel = 0; pixel < run.pixels; ++pixel) {
      const int32_t corner = (run.corner + pixel * layer->window.x.stride) * layer->in_channels;
      for (int32_t channel = 0; channel < channels; ++channel) {
        tg_depthwise_element(x_type, weight_type, sum_type, layer, &run, channel, x,
                             corner + channel / multiplier, weights, bias, y,
                             (run.at + pixel) * channels + channel);
      }
    }
  }
}

#if TG_HELIUM
/* The windows of some pixels, for eight channels. The loop depends on the order of these members.
   Steps are in bytes. A skip leads from the end of a row, or of a window, to the next. */
struct tg_taps8 {
  uintptr_t weights;
  int32_t rows, columns, x_step, weight_step, x_skip, weight_skip, zero_point;
  int32_t window_skip;
  int32_t* sums_end;
  uintptr_t x;
  int32_t* sums;
  /* So many channels exist. */
  int32_t live;
  /* For a kernel that spreads, these are the offsets of the lanes' inputs. */
  uint16_t spread[8];
  /* Clang cannot be told that the loop changes this register. */
  uint32_t saved_predicate;
};

/* Compilers make this loop much longer, since they predicate each load by itself, and spill. */
/* clang-format off */
#define TG_TAPS8_LOOP(load_x, load_weights, centre)                   \
  __asm__ volatile(                                                   \
      "ldr r0, [%[taps], #48]\n"                                      \
      "vldrh.16 q5, [%[taps], #52]\n"                                 \
      "vmrs r1, p0\n"                                                 \
      "str r1, [%[taps], #68]\n"                                      \
      "vctp.16 r0\n"                                                  \
      "ldrd r0, %[sums], [%[taps], #40]\n"                            \
      "0: ldm %[taps], {r1-r4, r6, r8, r10, r12}\n"                   \
      "vmov.i32 q2, #0\n"                                             \
      "vmov.i32 q3, #0\n"                                             \
      "1: wls lr, r3, 3f\n"                                           \
      "2: vpstt\n"                                                    \
      load_x "\n"                                                     \
      load_weights " q1, [r1]\n"                                      \
      "add r0, r4\n"                                                  \
      centre                                                          \
      "add r1, r6\n"                                                  \
      "vmullb.s16 q4, q0, q1\n"                                       \
      "vadd.i32 q2, q2, q4\n"                                         \
      "vmullt.s16 q4, q0, q1\n"                                       \
      "vadd.i32 q3, q3, q4\n"                                         \
      "le lr, 2b\n"                                                   \
      "3: add r0, r8\n"                                               \
      "add r1, r10\n"                                                 \
      "subs r2, #1\n"                                                 \
      "bgt 1b\n"                                                      \
      "vst20.32 {q2, q3}, [%[sums]]\n"                                \
      "vst21.32 {q2, q3}, [%[sums]]!\n"                               \
      "ldrd r1, r2, [%[taps], #32]\n"                                 \
      "add r0, r1\n"                                                  \
      "cmp %[sums], r2\n"                                             \
      "bne 0b\n"                                                      \
      "ldr r1, [%[taps], #68]\n"                                      \
      "vmsr p0, r1"                                                   \
      : [sums] "=&r"(sums) : [taps] "l"(taps)                         \
      : "r0", "r1", "r2", "r3", "r4", "r6", "r8", "r10", "r12", "lr", \
        "q0", "q1", "q2", "q3", "q4", "q5", "cc", "memory")
/* clang-format on */
#define TG_CENTRE "vsub.i16 q0, q0, r12\n"

/* Gives eight sums for each window. */
TG_INLINE void tg_add_taps8(enum tg_type type, int spreads, struct tg_taps8* taps) {
  int32_t* sums;
  if (type == TG_INT8 && !spreads) TG_TAPS8_LOOP("vldrbt.s16 q0, [r0]", "vldrbt.s16", TG_CENTRE);
  if (type == TG_INT8 && spreads) TG_TAPS8_LOOP("vldrbt.s16 q0, [r0, q5]", "vldrbt.s16", TG_CENTRE);
  if (type == TG_UINT8 && !spreads) TG_TAPS8_LOOP("vldrbt.u16 q0, [r0]", "vldrht.u16", TG_CENTRE);
  if (type == TG_UINT8 && spreads)
    TG_TAPS8_LOOP("vldrbt.u16 q0, [r0, q5]", "vldrht.u16", TG_CENTRE);
  if (type == TG_INT16 && !spreads) TG_TAPS8_LOOP("vldrht.u16 q0, [r0]", "vldrbt.s16", "");
  if (type == TG_INT16 && spreads)
    TG_TAPS8_LOOP("vldrht.u16 q0, [r0, q5, uxtw #1]", "vldrbt.s16", "");
}

/* Computes all channels of a run, whose steps and skips are in `taps`. */
TG_INLINE void tg_depthwise_run(enum tg_type type, int spreads, const struct tg_layer* layer,
                                const struct tg_run* run, struct tg_taps8* taps, const void* x,
                                const void* weights, const int32_t* bias, void* y) {
  const int32_t channels = layer->out_channels,
                multiplier = spreads ? channels / layer->in_channels : 1;
  const int32_t first_tap = run->rows.begin * layer->window.x.taps + run->columns.begin;
  taps->weights = (uintptr_t)weights + first_tap * taps->weight_step;
  for (int32_t channel = 0; channel < channels; channel += 8) {
    for (int32_t i = 0; spreads && i < 8; ++i)
      taps->spread[i] = (uint16_t)((channel % multiplier + i) / multiplier);
    taps->x =
        (uintptr_t)x + (run->corner * layer->in_channels + channel / multiplier) * tg_width(type);
    taps->live = channels - channel;
    tg_add_taps8(type, spreads, taps);
    taps->weights += type == TG_UINT8 ? 16 : 8;
    for (int32_t half = 0; half < 8 && channel + half < channels; half += 4) {
      const struct tg_sums made = {taps->sums + half, 8, run->pixels, channel + half,
                                   channels - channel - half};
      tg_store_narrow(type, layer, made, bias, y, run->at * channels + made.channel);
    }
  }
}
#endif

/* The weights of a uint8 input are int16, and others are int8. */
TG_INLINE void tg_depthwise_narrow(enum tg_type type, int spreads, const struct tg_layer* layer,
                                   const void* x, const void* weights, const int32_t* bias,
                                   void* y) {
#if TG_HELIUM
  const struct tg_window* window = &layer->window;
  const int32_t pixel_bytes = layer->in_channels * tg_width(type);
  const int32_t row_bytes = window->y.dilation * window->x.input * pixel_bytes;
  int32_t sums[8 * TG_TILE_PIXELS];
  struct tg_taps8 taps;
  taps.x_step = window->x.dilation * pixel_bytes;
  taps.weight_step = layer->out_channels * (type == TG_UINT8 ? 2 : 1);
  taps.zero_point = layer->x_zero_point;
  taps.sums = sums;
  for (struct tg_run run = {0}; tg_next_run(window, &run);) {
    if (run.pixels > TG_TILE_PIXELS) run.pixels = TG_TILE_PIXELS;
    /* The loop takes a window of only padding as one empty row. */
    const int32_t rows = run.rows.end - run.rows.begin;
    taps.rows = rows > 0 ? rows : 1;
    taps.columns = rows > 0 ? run.columns.end - run.columns.begin : 0;
    taps.x_skip = row_bytes - taps.columns * taps.x_step;
    taps.weight_skip = (window->x.taps - taps.columns) * taps.weight_step;
    taps.window_skip = window->x.stride * pixel_bytes - taps.rows * row_bytes;
    taps.sums_end = sums + 8 * run.pixels;
    tg_depthwise_run(type, spreads, layer, &run, &taps, x, weights, bias, y);
  }
#else
  (void)spreads;
  tg_depthwise(type, type == TG_UINT8 ? TG_INT16 : TG_INT8, TG_INT32, layer, x, weights, bias, y);
#endif
}

/* These are for sums that fit 32 bits, scales that tg_fits_lanes() allows, and an output as wide as
   the input. On 8 bits they round as TG_ROUND_DOUBLE, and an int16 input has no zero point. Those
   that spread give several channels for each of the input's. */
#define TG_NARROW_DEPTHWISE(name, type, spreads)                                        \
  TG_KERNEL void name(const struct tg_layer* layer, const void* x, const void* weights, \
                      const int32_t* bias, void* y) {                                   \
    tg_depthwise_narrow(type, spreads, layer, x, weights, bias, y);                     \
  }
TG_NARROW_DEPTHWISE(tg_depthwise_int8, TG_INT8, 0)
TG_NARROW_DEPTHWISE(tg_depthwise_uint8, TG_UINT8, 0)
TG_NARROW_DEPTHWISE(tg_depthwise_int16, TG_INT16, 0)
TG_NARROW_DEPTHWISE(tg_depthwise_int8_spread, TG_INT8, 1)
TG_NARROW_DEPTHWISE(tg_depthwise_uint8_spread, TG_UINT8, 1)
TG_NARROW_DEPTHWISE(tg_depthwise_int16_spread, TG_INT16, 1)

TG_KERNEL void tg_depthwise_any(const struct tg_layer* layer, const void* x, const void* weights,
                                const int64_t* bias, void* y) {
  tg_depthwise(layer->x_type, layer->weight_type, TG_INT64, layer, x, weights, bias, y);
}

TG_KERNEL void tg_depthwise_float(const struct tg_layer* layer, const float* x,
                                  const float* weights, const float* bias, float* y) {
  tg_depthwise(TG_FLOAT32, TG_FLOAT32, TG_FLOAT32, layer, x, weights, bias, y);
}

#endif
