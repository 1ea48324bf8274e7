/* Dense and grouped convolutions, as products of each pixel's patch with the weights. These are
   [out_channels, y.taps, x.taps, in_channels / groups]. A patch has the size of one channel's
   weights, in the input's type. `patches` may be null if the window is one pixel without padding,
   and the input is not uint8. A bias of 64 bits or of floats may be null. */
#ifndef TG_CONV_H
#define TG_CONV_H

#include "tg_dot.h"
#include "tg_layer.h"

enum tg_conv_kind { TG_CONV_WIDE, TG_CONV_ANY, TG_CONV_FLOAT };

/* The patches of neighbouring pixels, and the channels from `first` to before `end` that they give.
   Weights are read once for each tile, since they may lie in slow memory. */
struct tg_tile {
  const uint8_t* patches;
  int32_t pixels, patch_step_bytes, depth, first, end;
  /* This is the index of the first pixel's channel 0 in the output. */
  int32_t at;
};

/* Copies the input under `pixels` windows into their patches, with the input's zero point for
   padding. `image` is at the group's first channel, and each tap takes `run` of `pixel_bytes`. */
TG_KERNEL void tg_gather_patches(const struct tg_layer* layer, const uint8_t* image, int32_t row,
                                 int32_t column, int32_t pixels, int32_t pixel_bytes, int32_t run,
                                 uint8_t* patch) {
  const struct tg_axis y = layer->window.y, x = layer->window.x;
  const struct tg_taps rows = tg_real_taps(&y, row);
  const int32_t row_bytes = x.taps * run, patch_bytes = y.taps * row_bytes;
  const int32_t step = x.dilation * pixel_bytes, line_step = y.dilation * x.input * pixel_bytes;
  for (const int32_t end = column + pixels; column < end; ++column, patch += patch_bytes) {
    const struct tg_taps columns = tg_real_taps(&x, column);
    const int32_t count = columns.end - columns.begin;
    if (rows.end - rows.begin < y.taps || count < x.taps)
      tg_fill(patch, layer->x_zero_point, (size_t)patch_bytes);
    if (count == 0 || rows.end == rows.begin) continue;
    int32_t from = (rows.source * x.input + columns.source) * pixel_bytes;
    int32_t to = rows.begin * row_bytes + columns.begin * run;
    for (int32_t left = rows.end - rows.begin; left > 0;
         --left, from += line_step, to += row_bytes) {
      if (step == run) {
        tg_copy(patch + to, image + from, (size_t)count * run);
        continue;
      }
      for (ptrdiff_t i = 0; i < count; ++i)
        tg_copy(patch + to + i * run, image + from + i * step, (size_t)run);
    }
  }
}

/* Makes each uint8 the int8 that is 128 less. */
TG_INLINE void tg_make_signed(uint8_t* bytes, int32_t count) {
  int32_t done = 0;
#if TG_HELIUM
  done = count / 16 * 16;
  for (int32_t i = 0; i < done; i += 16)
    vstrbq_u8(bytes + i, vaddq_n_u8(vldrbq_u8(bytes + i), 0x80));
#endif
  for (int32_t i = done; i < count; ++i) bytes[i] ^= 0x80;
}

/* This wraps. */
TG_INLINE void tg_subtract4(int32_t sums[4], int32_t term) {
#if TG_HELIUM
  vstrwq_s32(sums, vsubq_n_s32(vldrwq_s32(sums), term));
#else
  for (int lane = 0; lane < 4; ++lane)
    sums[lane] = (int32_t)((uint32_t)sums[lane] - (uint32_t)term);
#endif
}

/* Computes a tile four channels at a time. A block that has fewer repeats its last. */
TG_INLINE void tg_narrow_tile(enum tg_type type, int has_weight_zero_point,
                              const struct tg_layer* layer, const struct tg_tile* tile,
                              const void* weights, const void* bias, void* y) {
  const int32_t depth = tile->depth, pixels = tile->pixels;
  int32_t sums[4 * TG_TILE_PIXELS], excess[TG_TILE_PIXELS];
  for (ptrdiff_t i = 0; has_weight_zero_point && i < pixels; ++i) {
    const int8_t* patch = (const int8_t*)tile->patches + i * tile->patch_step_bytes;
    excess[i] = layer->weight_zero_point * tg_sum8(patch, depth);
  }
  struct tg_block block = {{NULL},
                           {0},
                           depth,
                           tile->patch_step_bytes - tg_whole_vector_bytes(type, depth),
                           sums + (ptrdiff_t)4 * pixels,
                           tile->patches,
                           sums};
  for (int32_t channel = tile->first; channel < tile->end; channel += 4) {
    const struct tg_sums made = {sums, 4, pixels, channel, tile->end - channel};
    block.rows[0] = (const int8_t*)weights + (ptrdiff_t)channel * depth;
    block.rows[1] = block.rows[0] + (made.live > 1 ? depth : 0);
    block.rows[2] = block.rows[1] + (made.live > 2 ? depth : 0);
    block.rows[3] = block.rows[2] + (made.live > 3 ? depth : 0);
    tg_multiply_block(type, &block);
    for (ptrdiff_t i = 0; has_weight_zero_point && i < pixels; ++i)
      tg_subtract4(sums + 4 * i, excess[i]);
    tg_store_narrow(type, layer, made, (const int32_t*)bias, y, tile->at + channel);
  }
}

TG_INLINE void tg_wide_tile(enum tg_conv_kind kind, const struct tg_layer* layer,
                            const struct tg_tile* tile, const void* weights, const void* bias,
                            void* y) {
  const int32_t depth = tile->depth;
  for (int32_t channel = tile->first; channel < tile->end; ++channel) {
    const ptrdiff_t start = (ptrdiff_t)channel * depth;
    for (int32_t pixel = 0; pixel < tile->pixels; ++pixel) {
      const void* patch = tile->patches + (ptrdiff_t)pixel * tile->patch_step_bytes;
      const int32_t at = tile->at + pixel * layer->pixel_step + channel;
      if (kind == TG_CONV_FLOAT) {
        const float sum = tg_dot_float((const float*)patch, (const float*)weights + start, depth) +
                          (bias ? ((const float*)bias)[channel] : 0);
        ((float*)y)[at] = tg_limit_float(sum, layer->min, layer->max);
        continue;
      }
      const int8_t* row = (const int8_t*)weights + start * tg_width(layer->weight_type);
      const int64_t dot = kind == TG_CONV_WIDE
                              ? tg_dot_wide(TG_INT16, patch, 0, TG_INT8, row, depth)
                              : tg_dot_wide(layer->x_type, patch, layer->x_zero_point,
                                            layer->weight_type, row, depth);
      tg_store_sum(layer->y_type, layer, channel, tg_with_bias(dot, (const int64_t*)bias, channel),
                   layer->rounding, y, at);
    }
  }
}

typedef void tg_tile_kernel(const struct tg_layer* layer, const struct tg_tile* tile,
                            const void* weights, const void* bias, void* y);

/* Gives `kernel` all tiles of a layer. */
TG_KERNEL void tg_convolve(tg_tile_kernel* kernel, const struct tg_layer* layer, const void* x,
                           const void* weights, const void* bias, void* y, void* patches) {
  const struct tg_window* window = &layer->window;
  const int32_t width = layer->x_type == TG_FLOAT32 ? 4 : tg_width(layer->x_type);
  const int32_t pixel_bytes = layer->in_channels * width, run = pixel_bytes / layer->groups;
  const int32_t share = layer->out_channels / layer->groups;
  struct tg_tile tile;
  tile.depth = window->y.taps * window->x.taps * (layer->in_channels / layer->groups);
  tile.patch_step_bytes = patches ? tile.depth * width : window->x.stride * pixel_bytes;
  for (int32_t line = 0; line < window->images * window->y.output; ++line) {
    const int32_t image = line / window->y.output, row = line % window->y.output;
    const uint8_t* pixels =
        (const uint8_t*)x + (ptrdiff_t)image * window->y.input * window->x.input * pixel_bytes;
    for (int32_t column = 0; column < window->x.output; column += layer->patches) {
      tile.pixels = tg_limit32(window->x.output - column, 0, layer->patches);
      tile.at = image * layer->image_step + row * layer->row_step + column * layer->pixel_step;
      for (int32_t group = 0; group < layer->groups; ++group) {
        const uint8_t* source = pixels + (ptrdiff_t)group * run;
        if (patches) {
          tg_gather_patches(layer, source, row, column, tile.pixels, pixel_bytes, run,
                            (uint8_t*)patches);
          if (layer->makes_signed) tg_make_signed((uint8_t*)patches, tile.pixels * tile.depth);
          tile.patches = (const uint8_t*)patches;
        } else {
          tile.patches =
              source + (ptrdiff_t)pixel_bytes *
                           (row * window->y.stride * window->x.input + column * window->x.stride);
        }
        tile.first = group * share;
        tile.end = tile.first + share;
        kernel(layer, &tile, weights, bias, y);
      }
    }
  }
}

/* The next three are for int8 weights, sums that fit 32 bits, and scales that tg_fits_lanes()
   allows. Their bias is int32, and includes the terms of the input's zero point. */

/* This has 8 bits throughout. A uint8 input must be made signed. */
TG_KERNEL void tg_conv8(const struct tg_layer* layer, const struct tg_tile* tile,
                        const void* weights, const void* bias, void* y) {
  tg_narrow_tile(TG_INT8, 0, layer, tile, weights, bias, y);
}

/* This is the same for weights with a zero point. All others take weights without one. */
TG_KERNEL void tg_conv8_offset(const struct tg_layer* layer, const struct tg_tile* tile,
                               const void* weights, const void* bias, void* y) {
  tg_narrow_tile(TG_INT8, 1, layer, tile, weights, bias, y);
}

TG_KERNEL void tg_conv16(const struct tg_layer* layer, const struct tg_tile* tile,
                         const void* weights, const void* bias, void* y) {
  tg_narrow_tile(TG_INT16, 0, layer, tile, weights, bias, y);
}

/* This takes an int16 input without a zero point, and int8 weights. */
TG_KERNEL void tg_conv16_wide(const struct tg_layer* layer, const struct tg_tile* tile,
                              const void* weights, const void* bias, void* y) {
  tg_wide_tile(TG_CONV_WIDE, layer, tile, weights, bias, y);
}

TG_KERNEL void tg_conv_any(const struct tg_layer* layer, const struct tg_tile* tile,
                           const void* weights, const void* bias, void* y) {
  tg_wide_tile(TG_CONV_ANY, layer, tile, weights, bias, y);
}

TG_KERNEL void tg_conv_float(const struct tg_layer* layer, const struct tg_tile* tile,
                             const void* weights, const void* bias, void* y) {
  tg_wide_tile(TG_CONV_FLOAT, layer, tile, weights, bias, y);
}

/* Makes the bias of tg_conv8() for an int8 layer whose weights are known only at run time. */
TG_KERNEL void tg_fold_zero_point(const struct tg_layer* layer, const int8_t* weights,
                                  int32_t depth, int32_t* bias) {
  for (int32_t channel = 0; channel < layer->out_channels; ++channel, weights += depth) {
    bias[channel] =
        -layer->x_zero_point * (tg_sum8(weights, depth) - depth * layer->weight_zero_point);
  }
}

#endif
