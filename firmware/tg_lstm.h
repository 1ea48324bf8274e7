/* One step of one sequence of TFLite's fused LSTM. Operands that a layer lacks are null. */
#ifndef TG_LSTM_H
#define TG_LSTM_H

#include "tg_dot.h"
#include "tg_hybrid.h"
#include "tg_q15.h"

/* Without weights of its own, the input gate is one less the forget gate. */
enum { TG_INPUT_GATE, TG_FORGET_GATE, TG_CELL_GATE, TG_OUTPUT_GATE };

struct tg_gate8 {
  const int8_t *weights, *recurrent_weights;
  const int16_t* peephole;
  const int32_t* bias;
  /* These lead from the three products to Q3.12. */
  struct tg_scale scale, recurrent_scale, peephole_scale;
};

/* On int8, with an int16 cell. Tensorglass's IntegerLstm::Cell describes the scales. */
struct tg_lstm8 {
  int32_t depth, cells, width;
  int32_t x_zero_point, state_zero_point, hidden_zero_point;
  int32_t cell_bits, cell_min, cell_max;
  struct tg_scale keeping, adding, giving;
  /* The table of tg_sigmoid16(), for TFLite Micro's arithmetic. */
  const uint16_t* sigmoids;
  struct tg_gate8 gates[4];
  const int8_t* projection;
  const int32_t* projection_bias;
  struct tg_scale projection_scale;
  int32_t projection_limit;
};

TG_KERNEL int64_t tg_weigh8(const int8_t* weights, int32_t row, const int8_t* x, int32_t zero_point,
                            int32_t depth, const int32_t* bias, struct tg_scale scale) {
  const int64_t sum =
      tg_dot_wide(TG_INT8, x, zero_point, TG_INT8, weights + (ptrdiff_t)row * depth, depth);
  return tg_limit(tg_rescale(sum + (bias ? bias[row] : 0), scale, TG_ROUND_DOUBLE), INT32_MIN,
                  INT32_MAX);
}

TG_KERNEL int64_t tg_lstm_tanh(const struct tg_lstm8* op, int64_t x, int bits) {
  if (!op->sigmoids) return tg_q15_tanh(x, bits);
  return tg_tanh16(op->sigmoids, (int32_t)tg_round_shift(x * (3 << bits), 3, TG_ROUND_HALF_UP));
}

/* Gives one cell's gate in Q0.15. */
TG_KERNEL int64_t tg_gate8(const struct tg_lstm8* op, int which, int32_t i, const int8_t* x,
                           const int8_t* hidden, int64_t cell) {
  const struct tg_gate8* gate = &op->gates[which];
  const int64_t fed =
      tg_weigh8(gate->weights, i, x, op->x_zero_point, op->depth, gate->bias, gate->scale);
  const int64_t fed_back = tg_weigh8(gate->recurrent_weights, i, hidden, op->state_zero_point,
                                     op->width, NULL, gate->recurrent_scale);
  int64_t sum =
      tg_saturate16(tg_saturate16(fed) + (op->sigmoids ? tg_saturate16(fed_back) : fed_back));
  if (gate->peephole) {
    sum = tg_saturate16(
        sum + tg_rescale(gate->peephole[i] * cell, gate->peephole_scale, TG_ROUND_DOUBLE));
  }
  if (which == TG_CELL_GATE) return tg_lstm_tanh(op, sum, 3);
  return op->sigmoids ? tg_sigmoid16(op->sigmoids, (int32_t)(3 * sum)) : tg_q15_sigmoid(sum, 3);
}

/* `outputs` has room for each cell. */
TG_KERNEL void tg_lstm8(const struct tg_lstm8* op, const int8_t* x, int8_t* hidden, int16_t* cell,
                        int8_t* y, int8_t* outputs) {
  for (int32_t i = 0; i < op->cells; ++i) {
    const int64_t forget = tg_gate8(op, TG_FORGET_GATE, i, x, hidden, cell[i]);
    const int64_t update = tg_gate8(op, TG_CELL_GATE, i, x, hidden, cell[i]);
    const int64_t input = op->gates[TG_INPUT_GATE].weights
                              ? tg_gate8(op, TG_INPUT_GATE, i, x, hidden, cell[i])
                              : INT16_MAX - forget;
    const int64_t next = tg_saturate16(tg_rescale(forget * cell[i], op->keeping, TG_ROUND_DOUBLE)) +
                         tg_saturate16(tg_rescale(input * update, op->adding, TG_ROUND_DOUBLE));
    cell[i] = (int16_t)tg_limit(next, op->cell_min, op->cell_max);
    const int64_t output = tg_gate8(op, TG_OUTPUT_GATE, i, x, hidden, cell[i]) *
                           tg_lstm_tanh(op, cell[i], op->cell_bits);
    outputs[i] = (int8_t)tg_limit(
        tg_rescale(output, op->giving, TG_ROUND_DOUBLE) + op->hidden_zero_point, -128, 127);
  }
  for (int32_t i = 0; i < op->width; ++i) {
    int64_t value = op->projection ? 0 : outputs[i];
    if (op->projection) {
      value = tg_weigh8(op->projection, i, outputs, op->hidden_zero_point, op->cells,
                        op->projection_bias, op->projection_scale);
      value = tg_limit(value + op->state_zero_point, -128, 127);
      if (op->projection_limit > 0)
        value = tg_limit(value, -op->projection_limit, op->projection_limit);
    }
    y[i] = hidden[i] = (int8_t)value;
  }
}

struct tg_gate_float {
  struct tg_reals weights, recurrent_weights, peephole;
  const float *bias, *norm_weights;
};

/* On floats. Weights and peepholes may be TG_INT8. */
struct tg_lstm_float {
  int32_t depth, cells, width, is_symmetric;
  /* The activation is tanh, or else a clamp to `min` and `max`. */
  int32_t has_tanh;
  float min, max;
  float cell_limit, projection_limit;
  struct tg_gate_float gates[4];
  struct tg_reals projection;
  const float* projection_bias;
  /* Working memory: three numbers for each cell, and the longest operand of 8-bit weights. */
  float* sums;
  int16_t* steps;
};

TG_KERNEL void tg_add_products(const struct tg_lstm_float* op, const struct tg_reals* weights,
                               const float* x, int32_t depth, float* sums, int32_t rows) {
  const int is_hybrid = weights->type != TG_FLOAT32;
  const float scale =
      is_hybrid ? tg_quantise_own_range(x, depth, op->is_symmetric, op->steps) * weights->scale : 1;
  for (ptrdiff_t row = 0; row < rows; ++row) {
    const float dot = is_hybrid
                          ? (float)tg_dot_wide(TG_INT16, op->steps, 0, TG_INT8,
                                               (const int8_t*)weights->data + row * depth, depth)
                          : tg_dot_float((const float*)weights->data + row * depth, x, depth);
    sums[row] += tg_product(scale, dot);
  }
}

TG_INLINE float tg_activate(const struct tg_lstm_float* op, float x) {
  return op->has_tanh ? tanhf(x) : tg_limit_float(x, op->min, op->max);
}

TG_KERNEL void tg_gate_float(const struct tg_lstm_float* op, int which, const float* x,
                             const float* hidden, const float* cell, float* sums) {
  const struct tg_gate_float* gate = &op->gates[which];
  const int32_t cells = op->cells;
  for (int32_t i = 0; i < cells; ++i) sums[i] = gate->norm_weights ? 0 : gate->bias[i];
  tg_add_products(op, &gate->weights, x, op->depth, sums, cells);
  tg_add_products(op, &gate->recurrent_weights, hidden, op->width, sums, cells);
  for (int32_t i = 0; i < cells && gate->peephole.data; ++i)
    sums[i] += tg_real_at(&gate->peephole, i) * cell[i];
  if (gate->norm_weights) {
    float total = 0;
    for (int32_t i = 0; i < cells; ++i) total += sums[i];
    for (int32_t i = 0; i < cells; ++i) sums[i] -= total / (float)cells;
    const float gain = 1 / sqrtf(tg_dot_float(sums, sums, cells) / (float)cells + 1e-8F);
    for (int32_t i = 0; i < cells; ++i)
      sums[i] = sums[i] * gain * gate->norm_weights[i] + gate->bias[i];
  }
  for (int32_t i = 0; i < cells; ++i)
    sums[i] = which == TG_CELL_GATE ? tg_activate(op, sums[i]) : 1 / (1 + expf(-sums[i]));
}

TG_KERNEL void tg_lstm_float(const struct tg_lstm_float* op, const float* x, float* hidden,
                             float* cell, float* y) {
  float* forget = op->sums;
  float* update = forget + op->cells;
  float* gate = update + op->cells;
  const int is_coupled = !op->gates[TG_INPUT_GATE].weights.data;
  tg_gate_float(op, TG_FORGET_GATE, x, hidden, cell, forget);
  tg_gate_float(op, TG_CELL_GATE, x, hidden, cell, update);
  if (!is_coupled) tg_gate_float(op, TG_INPUT_GATE, x, hidden, cell, gate);
  for (int32_t i = 0; i < op->cells; ++i) {
    const float next = forget[i] * cell[i] + update[i] * (is_coupled ? 1 - forget[i] : gate[i]);
    cell[i] = tg_limit_float(next, -op->cell_limit, op->cell_limit);
  }
  tg_gate_float(op, TG_OUTPUT_GATE, x, hidden, cell, gate);
  for (int32_t i = 0; i < op->cells; ++i) gate[i] *= tg_activate(op, cell[i]);
  for (int32_t i = 0; i < op->width; ++i)
    y[i] = !op->projection.data ? gate[i] : op->projection_bias ? op->projection_bias[i] : 0;
  if (op->projection.data) {
    tg_add_products(op, &op->projection, gate, op->cells, y, op->width);
    for (int32_t i = 0; i < op->width; ++i)
      y[i] = tg_limit_float(y[i], -op->projection_limit, op->projection_limit);
  }
  memcpy(hidden, y, (size_t)op->width * sizeof(float));
}

#endif
