/* Tests and times a model on a board, layer by layer, and prints what `tensorglass profile
   --observed` reads.

   The NPU cannot be paused within a call. So the probe copies the call's commands to RAM, ends them
   after a layer, and runs the model up to there. A layer's counts are the difference from the run
   that ended before it. */
#ifndef TG_PROBE_H
#define TG_PROBE_H

#include <pmu_ethosu.h>

#include "tg_npu.h"

#define TG_PROBE_MOST_EVENTS 5
/* The first two anchors are the NPU's tensors, and the probe's room behind the model's arena. */
enum { TG_PROBE_TENSORS, TG_PROBE_ROOM };

/* A box of elements in up to four tiles, as the NPU addresses it. All strides are in bytes. */
struct tg_probe_map {
  /* An index into the model's anchors, from which the bases count. */
  uint32_t anchor, bases[4];
  uint32_t left_width, top_heights[2];
  uint32_t height, width, pixel_bytes, brick_bytes;
  uint32_t stride_y, stride_x, stride_brick;
};

/* The simulated checksum of some maps. With no maps, there is nothing to check. */
struct tg_probe_check {
  uint32_t first_map, maps, checksum;
};

/* The instructions of an NPU call that follow the stretch before, and end with one layer's. */
struct tg_probe_stretch {
  const char* layer;
  /* Both count from the call's start. */
  uint32_t instructions, command_words;
  struct tg_probe_check check;
};

/* A layer on the CPU, or an NPU call. */
struct tg_probe_step {
  const char* layer;
  struct tg_probe_check outputs;
  /* The rest is for a call. The header is the part of its payload before the commands. */
  const struct tg_npu_call* call;
  uint32_t header_words, first_stretch, stretches;
};

struct tg_probe_event {
  const char* name;
  enum ethosu_pmu_event_type type;
};

struct tg_probe_model {
  /* The log's first statement. */
  const char* title;
  int (*self_test)(void* arena);
  /* Resets the model, and gives it the self-test's first inputs. */
  void (*prepare)(void* arena);
  int (*run)(void* arena);
  int (*run_step)(uint8_t* arena, uint32_t step);
  const uint32_t* anchors;
  const struct tg_probe_map* maps;
  const struct tg_probe_stretch* stretches;
  const struct tg_probe_step* steps;
  /* The first event is NPU_ACTIVE. */
  const struct tg_probe_event* events;
  uint32_t step_count, event_count, tensor_bytes, room_bytes;
  /* This call copies the NPU's fast memory, which the CPU may not reach, to the room. */
  const struct tg_npu_call* fetch;
};

struct tg_probe {
  const struct tg_probe_model* model;
  uint8_t* arena;
  void (*print)(const char* text);
  uint32_t (*cpu_cycles)(void);
  struct ethosu_driver* driver;
  /* The lines so far, and the checksum of the current one. */
  uint32_t lines, line_sum;
  /* What the last measurement has counted. */
  uint32_t counts[TG_PROBE_MOST_EVENTS], ticks;
  int seeks_wrong_layer, stops_within_calls;
};

/* ---- The log ---- */

#define TG_PROBE_EMPTY_SUM 2166136261U

/* This is FNV-1a. */
static uint32_t tg_probe_sum(uint32_t sum, const void* start, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) sum = (sum ^ ((const uint8_t*)start)[i]) * 16777619U;
  return sum;
}

static void tg_probe_put(struct tg_probe* probe, const char* text) {
  probe->line_sum = tg_probe_sum(probe->line_sum, text, strlen(text));
  probe->print(text);
}

static void tg_probe_start_line(struct tg_probe* probe, const char* statement) {
  probe->print("tgprobe: ");
  probe->line_sum = TG_PROBE_EMPTY_SUM;
  tg_probe_put(probe, statement);
}

/* Prints a space and the difference of two counts. */
static void tg_probe_put_number(struct tg_probe* probe, uint32_t count, uint32_t less) {
  char text[sizeof " -4294967295"];
  char* at = &text[sizeof text - 1];
  uint32_t rest = count < less ? less - count : count - less;
  *at = '\0';
  do {
    *--at = (char)('0' + rest % 10);
    rest /= 10;
  } while (rest > 0);
  if (count < less) *--at = '-';
  *--at = ' ';
  tg_probe_put(probe, at);
}

/* `quoted` is null, or text that has its quotes already. */
static void tg_probe_end_line(struct tg_probe* probe, const char* quoted) {
  char text[] = " *0000\r\n";
  if (quoted) {
    tg_probe_put(probe, " ");
    tg_probe_put(probe, quoted);
  }
  const uint32_t check = probe->line_sum ^ probe->line_sum >> 16;
  for (int i = 0; i < 4; ++i) text[5 - i] = "0123456789abcdef"[check >> 4 * i & 15];
  probe->print(text);
  ++probe->lines;
}

static void tg_probe_say(struct tg_probe* probe, const char* statement, const char* quoted) {
  tg_probe_start_line(probe, statement);
  tg_probe_end_line(probe, quoted);
}

/* ---- Measuring ---- */

static uint32_t tg_probe_now(const struct tg_probe* probe) {
  return probe->cpu_cycles ? probe->cpu_cycles() : 0;
}

/* The events are chosen anew each time, since the firmware's own hooks may use the PMU too. */
static void tg_probe_start_counting(struct tg_probe* probe) {
  const uint32_t all = (1U << probe->model->event_count) - 1;
  /* While the PMU is on, the driver keeps the NPU powered, and does not reset it for each call. */
  ETHOSU_PMU_Enable(probe->driver);
  for (uint32_t i = 0; i < probe->model->event_count; ++i)
    ETHOSU_PMU_Set_EVTYPER(probe->driver, i, probe->model->events[i].type);
  ETHOSU_PMU_EVCNTR_ALL_Reset(probe->driver);
  ETHOSU_PMU_Set_CNTR_OVS(probe->driver, all);
  ETHOSU_PMU_CNTR_Enable(probe->driver, all);
  probe->ticks = tg_probe_now(probe);
}

static void tg_probe_stop_counting(struct tg_probe* probe) {
  const uint32_t all = (1U << probe->model->event_count) - 1;
  probe->ticks = tg_probe_now(probe) - probe->ticks;
  for (uint32_t i = 0; i < probe->model->event_count; ++i)
    probe->counts[i] = ETHOSU_PMU_Get_EVCNTR(probe->driver, i);
  if (ETHOSU_PMU_Get_CNTR_OVS(probe->driver) & all)
    tg_probe_say(probe, "error", "\"an inference overflows the PMU's counters\"");
  ETHOSU_PMU_CNTR_Disable(probe->driver, all);
  ETHOSU_PMU_Disable(probe->driver);
}

static uint8_t* tg_probe_anchor(const struct tg_probe* probe, uint32_t anchor) {
  return probe->arena + probe->model->anchors[anchor];
}

/* Starts an inference, and runs the steps before `end`. */
static int tg_probe_run_to(const struct tg_probe* probe, uint32_t end) {
  probe->model->prepare(probe->arena);
  for (uint32_t step = 0; step < end; ++step) TG_TRY(probe->model->run_step(probe->arena, step));
  return 0;
}

/* Runs the model up to the end of a stretch, and counts the part within the stretch's call. */
static int tg_probe_run_stretch(struct tg_probe* probe, uint32_t index,
                                const struct tg_probe_stretch* stretch) {
  /* The header ends with the record that counts the commands, and they end with a stop. */
  const uint32_t words = stretch->command_words + 1;
  const uint32_t record = 2 | words >> 16 << 8 | words << 16;
  const uint32_t stop = 0xFFFF0000U;
  const struct tg_probe_step* step = &probe->model->steps[index];
  uint8_t* const room = tg_probe_anchor(probe, TG_PROBE_ROOM);
  uint8_t* const tensors = tg_probe_anchor(probe, TG_PROBE_TENSORS);
  struct tg_npu_call call = *step->call;
  TG_TRY(tg_probe_run_to(probe, index));
  call.commands = room;
  call.command_bytes = 4 * (step->header_words + words);
  memcpy(room, step->call->commands, call.command_bytes - 4);
  memcpy(room + 4 * (size_t)(step->header_words - 1), &record, 4);
  memcpy(room + call.command_bytes - 4, &stop, 4);
  /* Where the driver's hooks maintain the cache, they do so for this region. */
  call.tensor_bytes = (uint32_t)(room - tensors) + probe->model->room_bytes;
  tg_hand_over(room, call.command_bytes);
  tg_hand_over(tensors, probe->model->tensor_bytes);
  tg_probe_start_counting(probe);
  const int status = tg_call_npu(&call, tensors);
  tg_probe_stop_counting(probe);
  tg_take_back(tensors, probe->model->tensor_bytes);
  return status;
}

/* ---- Finding the first wrong layer ---- */

static uint32_t tg_probe_sum_map(const struct tg_probe* probe, const struct tg_probe_map* map,
                                 uint32_t sum) {
  for (uint32_t y = 0; y < map->height; ++y) {
    for (uint32_t x = 0; x < map->width; ++x) {
      const uint32_t right = x >= map->left_width;
      const uint32_t bottom = y >= map->top_heights[right];
      uint32_t at = map->bases[2 * bottom + right] +
                    (y - bottom * map->top_heights[right]) * map->stride_y +
                    (x - right * map->left_width) * map->stride_x;
      for (uint32_t left = map->pixel_bytes; left > 0; at += map->stride_brick) {
        const uint32_t bytes = left < map->brick_bytes ? left : map->brick_bytes;
        sum = tg_probe_sum(sum, tg_probe_anchor(probe, map->anchor) + at, bytes);
        left -= bytes;
      }
    }
  }
  return sum;
}

static void tg_probe_blame(struct tg_probe* probe, const char* layer) {
  if (probe->seeks_wrong_layer) tg_probe_say(probe, "wrong", layer);
  probe->seeks_wrong_layer = 0;
}

static void tg_probe_check(struct tg_probe* probe, const struct tg_probe_check* check,
                           const char* layer) {
  if (!probe->seeks_wrong_layer || check->maps == 0) return;
  const struct tg_probe_map* maps = &probe->model->maps[check->first_map];
  /* The maps of one check lie in one memory. */
  if (maps->anchor == TG_PROBE_ROOM) {
    uint8_t* const room = tg_probe_anchor(probe, TG_PROBE_ROOM);
    tg_hand_over(room, probe->model->room_bytes);
    if (tg_call_npu(probe->model->fetch, room) != 0) return;
    tg_take_back(room, probe->model->room_bytes);
  }
  uint32_t sum = TG_PROBE_EMPTY_SUM;
  for (uint32_t i = 0; i < check->maps; ++i) sum = tg_probe_sum_map(probe, &maps[i], sum);
  if (sum != check->checksum) tg_probe_blame(probe, layer);
}

/* ---- The whole ---- */

/* Gives 0 unless a layer has failed. */
static int tg_probe_call(struct tg_probe* probe, uint32_t index) {
  const struct tg_probe_step* step = &probe->model->steps[index];
  uint32_t before[TG_PROBE_MOST_EVENTS] = {0};
  for (uint32_t i = 0; i < step->stretches; ++i) {
    const struct tg_probe_stretch* stretch = &probe->model->stretches[step->first_stretch + i];
    if (tg_probe_run_stretch(probe, index, stretch) != 0) {
      tg_probe_blame(probe, stretch->layer);
      tg_probe_say(probe, "failed", stretch->layer);
      return 1;
    }
    if (i == 0) {
      tg_probe_start_line(probe, "call");
      tg_probe_put_number(probe, probe->ticks, 0);
      tg_probe_end_line(probe, NULL);
    }
    tg_probe_start_line(probe, "npu");
    tg_probe_put_number(probe, stretch->instructions, 0);
    for (uint32_t event = 0; event < probe->model->event_count; ++event) {
      tg_probe_put_number(probe, probe->counts[event], before[event]);
      before[event] = probe->counts[event];
    }
    tg_probe_end_line(probe, stretch->layer);
    tg_probe_check(probe, &stretch->check, stretch->layer);
  }
  return 0;
}

static void tg_probe_steps(struct tg_probe* probe) {
  const struct tg_probe_model* model = probe->model;
  model->prepare(probe->arena);
  for (uint32_t index = 0; index < model->step_count; ++index) {
    const struct tg_probe_step* step = &model->steps[index];
    if (step->call && probe->stops_within_calls) {
      /* The last stretch is the whole call, so the next step can follow it. */
      if (tg_probe_call(probe, index) != 0) return;
    } else {
      const uint32_t start = tg_probe_now(probe);
      const int status = model->run_step(probe->arena, index);
      const uint32_t ticks = tg_probe_now(probe) - start;
      if (status != 0) {
        tg_probe_blame(probe, step->layer);
        tg_probe_say(probe, "failed", step->layer);
        return;
      }
      if (!step->call) {
        tg_probe_start_line(probe, "cpu");
        tg_probe_put_number(probe, ticks, 0);
        tg_probe_end_line(probe, step->layer);
      }
    }
    tg_probe_check(probe, &step->outputs, step->layer);
  }
}

/* For a model that runs: whether its first call also does so with its commands in the arena. */
static int tg_probe_reads_commands_from_arena(struct tg_probe* probe) {
  for (uint32_t index = 0; index < probe->model->step_count; ++index) {
    const struct tg_probe_step* step = &probe->model->steps[index];
    if (step->call) return tg_probe_run_stretch(probe, index, probe->model->stretches) == 0;
  }
  return 1;
}

/* Gives the self-test's status. */
static int tg_probe_run(const struct tg_probe_model* model, void* arena,
                        void (*print)(const char* text), uint32_t (*cpu_cycles)(void)) {
  struct tg_probe probe = {model, (uint8_t*)arena, print, cpu_cycles, NULL, 0, 0, {0}, 0, 0, 0};
  /* The calls reserve the driver themselves, and get the same one while nothing else runs. */
  probe.driver = ethosu_reserve_driver();
  ethosu_release_driver(probe.driver);
  tg_probe_say(&probe, model->title, NULL);
  const int result = model->self_test(arena);
  tg_probe_say(&probe, result == 0 ? "self-test passed" : "self-test failed", NULL);
  probe.seeks_wrong_layer = result != 0;

  model->prepare(arena);
  tg_probe_start_counting(&probe);
  const int status = model->run(arena);
  tg_probe_stop_counting(&probe);
  tg_probe_start_line(&probe, "model");
  tg_probe_put_number(&probe, probe.counts[0], 0);
  tg_probe_put_number(&probe, probe.ticks, 0);
  tg_probe_end_line(&probe, NULL);
  for (uint32_t event = 1; event < model->event_count; ++event) {
    tg_probe_start_line(&probe, "count ");
    tg_probe_put(&probe, model->events[event].name);
    tg_probe_put_number(&probe, probe.counts[event], 0);
    tg_probe_end_line(&probe, NULL);
  }

  probe.stops_within_calls = status != 0 || tg_probe_reads_commands_from_arena(&probe);
  if (!probe.stops_within_calls) {
    tg_probe_say(&probe, "note",
                 "\"the NPU cannot read commands from the arena, so its layers are not told apart; "
                 "build the driver with NPU_QCONFIG set for the arena's port\"");
  }
  tg_probe_steps(&probe);
  if (status != 0) tg_probe_say(&probe, "error", "\"the inference failed\"");
  tg_probe_start_line(&probe, "end");
  tg_probe_put_number(&probe, probe.lines + 1, 0);
  tg_probe_end_line(&probe, NULL);
  return result;
}

#endif
