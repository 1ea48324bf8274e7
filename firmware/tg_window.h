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

/* Neighbouring output pixels of one line, whose windows have the same real taps. */
struct tg_run {
  int32_t pixels;
  struct tg_taps rows, columns;
  /* These count pixels: the first output, and its first real tap in the input. */
  int32_t at, corner;
  int32_t line, column, line_corner;
};

/* Goes on to the next run, or gives 0 after the last. The run starts as zeros, and may be cut
   short before the next call. */
TG_INLINE int tg_next_run(const struct tg_window* window, struct tg_run* run) {
  const struct tg_axis* x = &window->x;
  run->at += run->pixels;
  run->column += run->pixels;
  if (run->column == x->output) run->column = 0, ++run->line;
  if (run->column == 0) {
    if (run->at == window->images * window->y.output * x->output) return 0;
    run->rows = tg_real_taps(&window->y, run->line % window->y.output);
    run->line_corner =
        (run->line / window->y.output * window->y.input + run->rows.source) * x->input;
  }
  run->columns = tg_real_taps(x, run->column);
  run->corner = run->line_corner + run->columns.source;
  run->pixels = 1;
  if (run->columns.end - run->columns.begin == x->taps) {
    const int32_t room = x->input - 1 - (x->taps - 1) * x->dilation - run->columns.source;
    run->pixels = tg_limit32(room / x->stride + 1, 1, x->output - run->column);
  }
  return 1;
}

#endif
