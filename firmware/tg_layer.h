/* The description of a layer with weights, which dense and depthwise convolutions share. */
#ifndef TG_LAYER_H
#define TG_LAYER_H

#include "tg_window.h"

/* A fully connected layer is a convolution of one tap, and a transposed convolution is one
   convolution for each phase of its stride. */
struct tg_layer {
  struct tg_window window;
  int32_t in_channels, out_channels, groups;
  /* The distances between the output's images, rows and pixels. */
  int32_t image_step, row_step, pixel_step;
  /* Floats are limited to these. */
  float min, max;
  /* The rest is for integers. An output of TG_FLOAT32 gets the plain sums. */
  enum tg_type x_type, weight_type, y_type;
  int32_t x_zero_point, weight_zero_point;
  struct tg_result result;
  enum tg_rounding rounding;
  /* Channel c has the scale at c * scale_step, which is 0 or 1. Three more entries follow. */
  int32_t scale_step;
  const uint32_t* multipliers;
  const int32_t* shifts;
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
  tg_store(type, y, index, tg_finish(centred, layer->result));
}

/* A bias may be any 64-bit number, so this sum wraps. */
TG_INLINE int64_t tg_with_bias(int64_t sum, const int64_t* bias, int32_t channel) {
  return bias ? (int64_t)((uint64_t)sum + (uint64_t)bias[channel]) : sum;
}

#endif
