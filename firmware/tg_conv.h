/* Dense and grouped convolutions, as products of each pixel's patch with the weights. These are
   [out_channels, y.taps, x.taps, in_channels / groups]. `patch` has room for one channel's weights,
   in the input's type. It may be null if the window is one pixel without padding, and the input is
   not uint8. A bias may be null, except that of tg_conv8(). */
#ifndef TG_CONV_H
#define TG_CONV_H

#include "tg_dot.h"
#include "tg_layer.h"

enum tg_conv_kind { TG_CONV_BYTES, TG_CONV_INT16, TG_CONV_ANY, TG_CONV_FLOAT };

/* Copies the input under a window into `patch`, with the byte `fill` for padding. Each tap takes
   `run` bytes of a pixel's `pixel_bytes`. */
TG_INLINE void tg_gather_patch(const struct tg_window* window, const uint8_t* image, int32_t row,
                               int32_t column, int32_t pixel_bytes, int32_t run, int fill,
                               uint8_t* patch) {
  const struct tg_taps rows = tg_real_taps(&window->y, row);
  const struct tg_taps columns = tg_real_taps(&window->x, column);
  const int32_t count = columns.end - columns.begin;
  if (rows.end - rows.begin < window->y.taps || count < window->x.taps)
    memset(patch, fill, (size_t)window->y.taps * window->x.taps * run);
  const int32_t step = window->x.dilation * pixel_bytes;
  for (int32_t tap = rows.begin; tap < rows.end && count > 0; ++tap) {
    const int32_t line = rows.source + (tap - rows.begin) * window->y.dilation;
    const uint8_t* from =
        image + (ptrdiff_t)(line * window->x.input + columns.source) * pixel_bytes;
    uint8_t* to = patch + (ptrdiff_t)(tap * window->x.taps + columns.begin) * run;
    if (step == run) {
      memcpy(to, from, (size_t)count * run);
      continue;
    }
    for (ptrdiff_t i = 0; i < count; ++i) memcpy(to + i * run, from + i * step, (size_t)run);
  }
}

/* Computes the channels from `first` to before `end` of the output pixel that starts at `at`. */
TG_INLINE void tg_conv_pixel(enum tg_conv_kind kind, const struct tg_layer* layer,
                             const void* patch, int32_t depth, const void* weights,
                             const void* bias, int32_t first, int32_t end, void* y, int32_t at) {
  const int32_t excess = kind == TG_CONV_BYTES && layer->weight_zero_point != 0
                             ? layer->weight_zero_point * tg_sum8((const int8_t*)patch, depth)
                             : 0;
  for (int32_t channel = first; channel < end; ++channel) {
    const ptrdiff_t start = (ptrdiff_t)channel * depth;
    if (kind == TG_CONV_BYTES) {
      const int32_t dot = tg_dot8((const int8_t*)patch, (const int8_t*)weights + start, depth);
      const int32_t sum = (int32_t)((int64_t)dot - excess + ((const int32_t*)bias)[channel]);
      tg_store_sum(TG_INT8, layer, channel, sum, TG_ROUND_DOUBLE, y, at + channel);
    } else if (kind == TG_CONV_FLOAT) {
      const float sum = tg_dot_float((const float*)patch, (const float*)weights + start, depth) +
                        (bias ? ((const float*)bias)[channel] : 0);
      ((float*)y)[at + channel] = tg_limit_float(sum, layer->min, layer->max);
    } else {
      const int8_t* row = (const int8_t*)weights + start * tg_width(layer->weight_type);
      const int64_t dot = kind == TG_CONV_INT16
                              ? tg_dot_wide(TG_INT16, patch, 0, TG_INT8, row, depth)
                              : tg_dot_wide(layer->x_type, patch, layer->x_zero_point,
                                            layer->weight_type, row, depth);
      tg_store_sum(layer->y_type, layer, channel, tg_with_bias(dot, (const int64_t*)bias, channel),
                   layer->rounding, y, at + channel);
    }
  }
}

TG_INLINE void tg_convolve(enum tg_conv_kind kind, const struct tg_layer* layer, const void* x,
                           const void* weights, const void* bias, void* y, void* patch) {
  const struct tg_window* window = &layer->window;
  const int32_t width = kind == TG_CONV_FLOAT ? 4 : tg_width(layer->x_type);
  const int32_t pixel_bytes = layer->in_channels * width;
  const int32_t run = pixel_bytes / layer->groups;
  const int32_t depth = window->y.taps * window->x.taps * (layer->in_channels / layer->groups);
  const int32_t share = layer->out_channels / layer->groups;
  for (int32_t line = 0; line < window->images * window->y.output; ++line) {
    const int32_t image = line / window->y.output;
    const int32_t row = line % window->y.output;
    const uint8_t* pixels =
        (const uint8_t*)x + (ptrdiff_t)image * window->y.input * window->x.input * pixel_bytes;
    for (int32_t column = 0; column < window->x.output; ++column) {
      const int32_t at =
          image * layer->image_step + row * layer->row_step + column * layer->pixel_step;
      for (int32_t group = 0; group < layer->groups; ++group) {
        const uint8_t* source = pixels + (ptrdiff_t)group * run;
        if (patch) {
          tg_gather_patch(window, source, row, column, pixel_bytes, run, layer->x_zero_point,
                          (uint8_t*)patch);
          source = (const uint8_t*)patch;
        } else {
          source += (ptrdiff_t)pixel_bytes *
                    (row * window->y.stride * window->x.input + column * window->x.stride);
        }
        if (kind == TG_CONV_BYTES && layer->x_type == TG_UINT8) {
          for (int32_t i = 0; i < depth; ++i) ((uint8_t*)patch)[i] ^= 0x80;
        }
        tg_conv_pixel(kind, layer, source, depth, weights, bias, group * share, (group + 1) * share,
                      y, at);
      }
    }
  }
}

/* For 8 bits throughout, TG_ROUND_DOUBLE, and sums that fit 32 bits. The weights are int8, and a
   uint8 input is taken as 128 less. The bias includes the terms of the input's zero point. */
TG_KERNEL void tg_conv8(const struct tg_layer* layer, const void* x, const int8_t* weights,
                        const int32_t* bias, void* y, void* patch) {
  tg_convolve(TG_CONV_BYTES, layer, x, weights, bias, y, patch);
}

/* Makes that bias for an int8 layer whose weights are known only at run time. */
TG_KERNEL void tg_fold_zero_point(const struct tg_layer* layer, const int8_t* weights,
                                  int32_t depth, int32_t* bias) {
  for (int32_t channel = 0; channel < layer->out_channels; ++channel, weights += depth) {
    bias[channel] =
        -layer->x_zero_point * (tg_sum8(weights, depth) - depth * layer->weight_zero_point);
  }
}

/* The next two take weights whose zero point is 0. */

TG_KERNEL void tg_conv16(const struct tg_layer* layer, const int16_t* x, const int8_t* weights,
                         const int64_t* bias, void* y, void* patch) {
  tg_convolve(TG_CONV_INT16, layer, x, weights, bias, y, patch);
}

TG_KERNEL void tg_conv_any(const struct tg_layer* layer, const void* x, const void* weights,
                           const int64_t* bias, void* y, void* patch) {
  tg_convolve(TG_CONV_ANY, layer, x, weights, bias, y, patch);
}

TG_KERNEL void tg_conv_float(const struct tg_layer* layer, const float* x, const float* weights,
                             const float* bias, float* y, void* patch) {
  tg_convolve(TG_CONV_FLOAT, layer, x, weights, bias, y, patch);
}

#endif
