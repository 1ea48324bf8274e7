/* Takes items in the order of their keys: the largest first, and equal ones by their index. */
#ifndef TG_RANKING_H
#define TG_RANKING_H

#include "tg_base.h"

/* Keys of real numbers order as those do. NaN counts as infinity. */
TG_INLINE int64_t tg_real_key(double value) {
  const double size = isnan(value) ? (double)INFINITY : fabs(value);
  int64_t bits;
  memcpy(&bits, &size, sizeof bits);
  return value < 0 ? -bits : bits;
}

/* A binary heap of `count` indices into `keys`. */
struct tg_ranking {
  int64_t* keys;
  int32_t* heap;
  int32_t count;
};

TG_INLINE int tg_ranks_before(const struct tg_ranking* ranking, int32_t a, int32_t b) {
  return ranking->keys[a] == ranking->keys[b] ? a < b : ranking->keys[a] > ranking->keys[b];
}

TG_KERNEL void tg_rank(struct tg_ranking* ranking, int32_t index, int64_t key) {
  ranking->keys[index] = key;
  int32_t at = ranking->count++;
  for (; at > 0 && tg_ranks_before(ranking, index, ranking->heap[(at - 1) / 2]); at = (at - 1) / 2)
    ranking->heap[at] = ranking->heap[(at - 1) / 2];
  ranking->heap[at] = index;
}

/* Removes the best item, of at least one, and gives its index. */
TG_KERNEL int32_t tg_take_best(struct tg_ranking* ranking) {
  int32_t* heap = ranking->heap;
  const int32_t best = heap[0];
  const int32_t last = heap[--ranking->count];
  int32_t at = 0;
  for (int32_t child = 1; child < ranking->count; at = child, child = 2 * at + 1) {
    if (child + 1 < ranking->count && tg_ranks_before(ranking, heap[child + 1], heap[child]))
      ++child;
    if (!tg_ranks_before(ranking, heap[child], last)) break;
    heap[at] = heap[child];
  }
  heap[at] = last;
  return best;
}

#endif
