/* How a kernel slides over NHWC images. */
#ifndef TG_WINDOW_H
#define TG_WINDOW_H

#include "tg_base.h"

/* Tap t of output position p reads input position p * stride + t * dilation - pad. */
struct tg_axis {
  int32_t input, output, taps, stride, dilation, pad;
};

struct tg_window {
  int32_t images;
  struct tg_axis y, x;
};

/* The taps from `begin` to before `end` lie within the input, and `source` is the first's place. */
struct tg_taps {
  int32_t begin, end, source;
};

TG_INLINE struct tg_taps tg_real_taps(const struct tg_axis* axis, int32_t position) {
  const int32_t origin = position * axis->stride - axis->pad;
  struct tg_taps taps = {0, axis->taps, origin};
  if (origin < 0) {
    taps.begin = tg_limit32((axis->dilation - 1 - origin) / axis->dilation, 0, axis->taps);
    taps.source += taps.begin * axis->dilation;
  }
  if (origin + (axis->taps - 1) * axis->dilation >= axis->input) {
    taps.end = tg_limit32((axis->input - origin + axis->dilation - 1) / axis->dilation, taps.begin,
                          axis->taps);
  }
  return taps;
}

#endif
