/* Depthwise convolutions. The weights are [y.taps, x.taps, out_channels], with a zero point of 0.
   A bias may be null. */
#ifndef TG_DEPTHWISE_H
#define TG_DEPTHWISE_H

#include "tg_layer.h"

/* `sum_type` is TG_INT32, TG_INT64 or TG_FLOAT32, and is also the type of the bias. */
TG_INLINE void tg_depthwise(enum tg_type x_type, enum tg_type weight_type, enum tg_type sum_type,
                            const struct tg_layer* layer, const void* x, const void* weights,
                            const void* bias, void* y) {
  const struct tg_window* window = &layer->window;
  const int32_t channels = layer->out_channels;
  const int32_t multiplier = channels / layer->in_channels;
  const int32_t column_step = window->x.dilation * layer->in_channels;
  const int32_t row_step = window->y.dilation * window->x.input * layer->in_channels;
  int32_t at = 0;
  for (int32_t line = 0; line < window->images * window->y.output; ++line) {
    const struct tg_taps rows = tg_real_taps(&window->y, line % window->y.output);
    const int32_t first_line = line / window->y.output * window->y.input + rows.source;
    for (int32_t column = 0; column < window->x.output; ++column) {
      const struct tg_taps columns = tg_real_taps(&window->x, column);
      const int32_t corner = (first_line * window->x.input + columns.source) * layer->in_channels;
      for (int32_t channel = 0; channel < channels; ++channel, ++at) {
        int32_t narrow = 0;
        int64_t wide = 0;
        float real = 0;
        for (int32_t tap_y = rows.begin; tap_y < rows.end; ++tap_y) {
          int32_t source = corner + (tap_y - rows.begin) * row_step + channel / multiplier;
          int32_t tap = (tap_y * window->x.taps + columns.begin) * channels + channel;
          for (int32_t tap_x = columns.begin; tap_x < columns.end;
               ++tap_x, source += column_step, tap += channels) {
            if (sum_type == TG_FLOAT32) {
              real += ((const float*)x)[source] * ((const float*)weights)[tap];
              continue;
            }
            const int32_t product = (tg_load(x_type, x, source) - layer->x_zero_point) *
                                    tg_load(weight_type, weights, tap);
            if (sum_type == TG_INT32) narrow += product;
            if (sum_type == TG_INT64) wide += product;
          }
        }
        if (sum_type == TG_FLOAT32) {
          real += bias ? ((const float*)bias)[channel] : 0;
          ((float*)y)[at] = tg_limit_float(real, layer->min, layer->max);
        } else if (sum_type == TG_INT32) {
          narrow += bias ? ((const int32_t*)bias)[channel] : 0;
          tg_store_sum(TG_INT8, layer, channel, narrow, TG_ROUND_DOUBLE, y, at);
        } else {
          wide = tg_with_bias(wide, (const int64_t*)bias, channel);
          tg_store_sum(layer->y_type, layer, channel, wide, layer->rounding, y, at);
        }
      }
    }
  }
}

/* The next two are for 8-bit outputs, TG_ROUND_DOUBLE, and sums that fit 32 bits. */

TG_KERNEL void tg_depthwise_int8(const struct tg_layer* layer, const int8_t* x,
                                 const int8_t* weights, const int32_t* bias, void* y) {
  tg_depthwise(TG_INT8, TG_INT8, TG_INT32, layer, x, weights, bias, y);
}

TG_KERNEL void tg_depthwise_uint8(const struct tg_layer* layer, const uint8_t* x,
                                  const int16_t* weights, const int32_t* bias, void* y) {
  tg_depthwise(TG_UINT8, TG_INT16, TG_INT32, layer, x, weights, bias, y);
}

TG_KERNEL void tg_depthwise16(const struct tg_layer* layer, const int16_t* x, const int8_t* weights,
                              const int64_t* bias, void* y) {
  tg_depthwise(TG_INT16, TG_INT8, TG_INT64, layer, x, weights, bias, y);
}

TG_KERNEL void tg_depthwise_any(const struct tg_layer* layer, const void* x, const void* weights,
                                const int64_t* bias, void* y) {
  tg_depthwise(layer->x_type, layer->weight_type, TG_INT64, layer, x, weights, bias, y);
}

TG_KERNEL void tg_depthwise_float(const struct tg_layer* layer, const float* x,
                                  const float* weights, const float* bias, float* y) {
  tg_depthwise(TG_FLOAT32, TG_FLOAT32, TG_FLOAT32, layer, x, weights, bias, y);
}

#endif
