/* Greedy suppression of overlapping boxes. A box is four floats: two opposite corners, y first. */
#ifndef TG_BOXES_H
#define TG_BOXES_H

#include "tg_convert.h"
#include "tg_ranking.h"

TG_INLINE float tg_area(const float* box) { return tg_product(box[2] - box[0], box[3] - box[1]); }

/* Whether the intersection over union with any of `count` other boxes is over the threshold. */
TG_KERNEL int tg_is_hidden(const float* box, const float* others, int32_t count, float threshold) {
  for (int32_t i = 0; i < count; ++i, others += 4) {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const float side = fminf(box[axis + 2], others[axis + 2]) - fmaxf(box[axis], others[axis]);
      shared = tg_product(shared, side > 0 ? side : 0);
    }
    const float overlap = shared > 0 ? shared / (tg_area(box) + tg_area(others) - shared) : 0;
    if (overlap > threshold) return 1;
  }
  return 0;
}

/* For each image and class, it takes up to `most` of `boxes` boxes. */
struct tg_suppression {
  int32_t images, classes, boxes, most;
  float iou_threshold, score_threshold;
};

/* Writes a row (image, class, box) for each box that it takes, and gives their count. `kept` has
   room for `most` boxes. */
TG_KERNEL int32_t tg_suppress(const struct tg_suppression* op, const struct tg_reals* corners,
                              const struct tg_reals* scores, struct tg_ranking* ranking,
                              float* kept, int32_t* rows) {
  int32_t total = 0;
  for (int32_t line = 0; line < op->images * op->classes; ++line) {
    ranking->count = 0;
    for (int32_t index = 0; index < op->boxes; ++index) {
      const float score = tg_real_at(scores, line * op->boxes + index);
      if (score > op->score_threshold) tg_rank(ranking, index, tg_real_key(score));
    }
    for (int32_t count = 0; count < op->most && ranking->count > 0;) {
      const int32_t row[3] = {line / op->classes, line % op->classes, tg_take_best(ranking)};
      float* box = kept + (ptrdiff_t)4 * count;
      for (int axis = 0; axis < 2; ++axis) {
        const float one = tg_real_at(corners, 4 * (row[0] * op->boxes + row[2]) + axis);
        const float other = tg_real_at(corners, 4 * (row[0] * op->boxes + row[2]) + axis + 2);
        box[axis] = fminf(one, other);
        box[axis + 2] = fmaxf(one, other);
      }
      if (tg_is_hidden(box, kept, count, op->iou_threshold)) continue;
      memcpy(rows + (ptrdiff_t)3 * total++, row, sizeof row);
      ++count;
    }
  }
  return total;
}

/* The end of an SSD detector. A box has `offset_step` offsets and `score_step` scores, of which the
   last `classes` count. */
struct tg_detector {
  int32_t boxes, offset_step, score_step, classes;
  int32_t most, is_per_class, most_per_class, classes_per_box;
  float score_threshold, iou_threshold;
  float divisors[4];
  struct tg_reals offsets, scores, anchors;
  /* These are the outputs, which start as zeros. */
  float *corners, *labels, *confidences, *count;
  /* The ranking has room for the boxes and for the classes. The other two have room for `most`. */
  struct tg_ranking ranking;
  float* kept;
  int32_t* kept_indices;
};

TG_INLINE float tg_score(const struct tg_detector* op, int32_t box, int32_t label) {
  return tg_real_at(&op->scores, (box + 1) * op->score_step - op->classes + label);
}

TG_KERNEL void tg_decode_box(const struct tg_detector* op, int32_t index, float* box) {
  for (int axis = 0; axis < 2; ++axis) {
    const double size = tg_real_at(&op->anchors, 4 * index + axis + 2);
    const double shift = tg_real_at(&op->offsets, index * op->offset_step + axis);
    const double growth = tg_real_at(&op->offsets, index * op->offset_step + axis + 2);
    const float centre =
        (float)(shift / op->divisors[axis] * size + tg_real_at(&op->anchors, 4 * index + axis));
    const float reach = (float)(exp(growth / op->divisors[axis + 2]) / 2 * size);
    box[axis] = centre - reach;
    box[axis + 2] = centre + reach;
  }
}

/* Keeps up to `most` boxes by their best score among the classes from `first` to before `end`. */
TG_KERNEL int32_t tg_keep_boxes(struct tg_detector* op, int32_t first, int32_t end, int32_t most) {
  op->ranking.count = 0;
  for (int32_t index = 0; index < op->boxes; ++index) {
    float best = tg_score(op, index, first);
    for (int32_t label = first + 1; label < end; ++label) {
      const float score = tg_score(op, index, label);
      if (score > best) best = score;
    }
    if (best >= op->score_threshold) tg_rank(&op->ranking, index, tg_real_key(best));
  }
  int32_t count = 0;
  while (count < most && op->ranking.count > 0) {
    float* box = op->kept + (ptrdiff_t)4 * count;
    tg_decode_box(op, op->kept_indices[count] = tg_take_best(&op->ranking), box);
    count += !tg_is_hidden(box, op->kept, count, op->iou_threshold);
  }
  return count;
}

TG_INLINE void tg_put_row(struct tg_detector* op, int32_t row, const float* box, float label,
                          float score) {
  memcpy(op->corners + (ptrdiff_t)4 * row, box, 4 * sizeof(float));
  op->labels[row] = label;
  op->confidences[row] = score;
}

TG_KERNEL void tg_detect(struct tg_detector* op) {
  int32_t total = op->is_per_class ? 0 : tg_keep_boxes(op, 0, op->classes, op->most);
  for (int32_t i = 0; i < total; ++i) {
    op->ranking.count = 0;
    for (int32_t label = 0; label < op->classes; ++label) {
      const float score = tg_score(op, op->kept_indices[i], label);
      tg_rank(&op->ranking, label, tg_real_key(isnan(score) ? -INFINITY : score));
    }
    for (int32_t place = 0; place < op->classes_per_box && place < op->classes; ++place) {
      const int32_t label = tg_take_best(&op->ranking);
      tg_put_row(op, i * op->classes_per_box + place, op->kept + (ptrdiff_t)4 * i, (float)label,
                 tg_score(op, op->kept_indices[i], label));
    }
  }
  for (int32_t label = 0; op->is_per_class && label < op->classes; ++label) {
    const int32_t count =
        tg_keep_boxes(op, label, label + 1, tg_limit32(op->most_per_class, 0, op->most));
    /* The outputs stay sorted, and the worst row drops out when they are full. */
    for (int32_t i = 0; i < count; ++i) {
      const float score = tg_score(op, op->kept_indices[i], label);
      if (total == op->most && op->confidences[total - 1] >= score) break;
      if (total < op->most) ++total;
      int32_t row = total - 1;
      for (; row > 0 && op->confidences[row - 1] < score; --row) {
        tg_put_row(op, row, op->corners + (ptrdiff_t)4 * (row - 1), op->labels[row - 1],
                   op->confidences[row - 1]);
      }
      tg_put_row(op, row, op->kept + (ptrdiff_t)4 * i, (float)label, score);
    }
  }
  *op->count = (float)total;
}

#endif
