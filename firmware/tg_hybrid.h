/* Layers on floats with 8-bit weights, which quantise their input over its own range. */
#ifndef TG_HYBRID_H
#define TG_HYBRID_H

#include "tg_convert.h"

/* Gives each value's int8 steps from the zero point, and returns the size of a step. */
TG_KERNEL float tg_quantise_own_range(const float* values, int32_t count, int is_symmetric,
                                      int16_t* steps) {
  float least = 0;
  float most = 0;
  for (int32_t i = 0; i < count; ++i) {
    if (values[i] < least) least = values[i];
    if (values[i] > most) most = values[i];
  }
  const float reach = -least > most ? -least : most;
  const double span = ((double)most - least) / 255;
  const float step = least == most ? 1 : is_symmetric ? reach / 127 : (float)span;
  const float gain = least == most ? 0 : is_symmetric ? 127 / reach : 1 / step;
  const float zero = least == most || is_symmetric
                         ? 0
                         : (float)tg_limit_double(round(-128 - least / span), -128, 127);
  for (int32_t i = 0; i < count; ++i) {
    const float stored = roundf(zero + tg_product(values[i], gain));
    const float centred = tg_limit_float(stored, is_symmetric ? -127.F : -128.F, 127) - zero;
    steps[i] = (int16_t)(isnan(centred) ? 0 : centred);
  }
  return step;
}

struct tg_hybrid {
  int32_t pixels, channels;
  /* The weights' scale comes before the input's, which may change the last bit. */
  int32_t scales_first;
  float min, max;
  const float* scales;
};

/* Turns the sums of an image or row into its results. The bias may be null. */
TG_KERNEL void tg_scale_back(const struct tg_hybrid* layer, float step, const float* bias,
                             float* y) {
  for (int32_t pixel = 0; pixel < layer->pixels; ++pixel) {
    for (int32_t channel = 0; channel < layer->channels; ++channel, ++y) {
      const float scale = layer->scales[channel];
      const float real =
          layer->scales_first ? tg_product(*y * scale, step) : tg_product(*y, scale * step);
      *y = tg_limit_float(real + (bias ? bias[channel] : 0), layer->min, layer->max);
    }
  }
}

#endif
