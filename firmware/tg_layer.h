/* The description of a layer with weights, which dense and depthwise convolutions share. */
#ifndef TG_LAYER_H
#define TG_LAYER_H

#include "tg_helium.h"
#include "tg_window.h"

/* Kernels work on up to so many pixels at a time. */
#define TG_TILE_PIXELS 16

/* A fully connected layer is a convolution of one tap, and a transposed convolution is one
   convolution for each phase of its stride. */
struct tg_layer {
  struct tg_window window;
  int32_t in_channels, out_channels, groups;
  /* The distances between the output's images, rows and pixels. */
  int32_t image_step, row_step, pixel_step;
  /* So many patches fit the room that a dense convolution is given, up to TG_TILE_PIXELS. */
  int32_t patches;
  /* Its patches of uint8 are to become int8. */
  int32_t makes_signed;
  /* Floats are limited to these. */
  float min, max;
  enum tg_type x_type;
  /* The rest is for integers. An output of TG_FLOAT32 gets the plain sums. */
  enum tg_type weight_type, y_type;
  int32_t x_zero_point, weight_zero_point;
  struct tg_result result;
  enum tg_rounding rounding;
  /* Channel c has the scale at c * scale_step, which is 0 or 1. */
  int32_t scale_step;
  const uint32_t* multipliers;
  const uint8_t* shifts;
};

TG_INLINE struct tg_scale tg_channel_scale(const struct tg_layer* layer, int32_t channel) {
  const struct tg_scale scale = {layer->multipliers[channel * layer->scale_step],
                                 layer->shifts[channel * layer->scale_step]};
  return scale;
}

/* Stores a channel's sum as element `index` of `y`. */
TG_INLINE void tg_store_sum(enum tg_type type, const struct tg_layer* layer, int32_t channel,
                            int64_t sum, enum tg_rounding rounding, void* y, int32_t index) {
  if (type == TG_FLOAT32) {
    ((float*)y)[index] = (float)sum;
    return;
  }
  const int64_t centred = tg_rescale(sum, tg_channel_scale(layer, channel), rounding);
  if (type == TG_INT64) {
    ((int64_t*)y)[index] = centred;
  } else if (type == TG_INT32) {
    ((int32_t*)y)[index] = tg_finish(centred, layer->result);
  } else {
    tg_store(type, y, index, tg_finish(centred, layer->result));
  }
}

/* The sums of four channels from `channel`, of which `live` exist, for some pixels. */
struct tg_sums {
  const int32_t* first;
  int32_t step, pixels, channel, live;
};

/* Adds their bias, which may wrap, and stores them from element `at` of `y`. The scales must be
   those that tg_fits_lanes() allows. */
TG_INLINE void tg_store_sums(enum tg_type type, enum tg_rounding rounding,
                             const struct tg_layer* layer, struct tg_sums sums, const int32_t* bias,
                             void* y, int32_t at) {
  const int32_t pixel_step = layer->pixel_step;
#if TG_HELIUM
  const uint32x4_t channels = vminq_u32(vidupq_n_u32((uint32_t)sums.channel, 1),
                                        vdupq_n_u32((uint32_t)layer->out_channels - 1));
  const uint32x4_t entries = vmulq_n_u32(channels, (uint32_t)layer->scale_step);
  const struct tg_scale4 scales =
      tg_scale4_of((int32x4_t)vldrwq_gather_shifted_offset_u32(layer->multipliers, entries),
                   (int32x4_t)vldrbq_gather_offset_u32(layer->shifts, entries), rounding);
  const int32x4_t starts = vldrwq_gather_shifted_offset_s32(bias, channels);
  const struct tg_result result = layer->result;
  int32_t left = sums.pixels;
  do {
    const int32x4_t centred =
        tg_rescale4(vaddq_s32(vldrwq_s32(sums.first), starts), scales, rounding);
    tg_store4(type, y, at, tg_finish4(centred, result), sums.live);
    sums.first += sums.step, at += pixel_step;
  } while (--left != 0);
#else
  for (int32_t lane = 0; lane < 4 && lane < sums.live; ++lane) {
    const int32_t channel = sums.channel + lane;
    for (int32_t pixel = 0; pixel < sums.pixels; ++pixel) {
      const uint32_t sum = (uint32_t)sums.first[pixel * sums.step + lane] + (uint32_t)bias[channel];
      tg_store_sum(type, layer, channel, (int32_t)sum, rounding, y, at + pixel * pixel_step + lane);
    }
  }
#endif
}

/* Layers on 8 bits have TG_ROUND_DOUBLE, and those on int16 may have TG_ROUND_HALF_UP instead. */
TG_INLINE void tg_store_narrow(enum tg_type type, const struct tg_layer* layer, struct tg_sums sums,
                               const int32_t* bias, void* y, int32_t at) {
  if (type == TG_INT16 && layer->rounding != TG_ROUND_DOUBLE) {
    tg_store_sums(type, TG_ROUND_HALF_UP, layer, sums, bias, y, at);
  } else {
    tg_store_sums(type, TG_ROUND_DOUBLE, layer, sums, bias, y, at);
  }
}

/* A bias may be any 64-bit number, so this sum wraps. */
TG_INLINE int64_t tg_with_bias(int64_t sum, const int64_t* bias, int32_t channel) {
  return bias ? (int64_t)((uint64_t)sum + (uint64_t)bias[channel]) : sum;
}

#endif
