/* Measures one inference of TFLite Micro on the emulated board. */
#include <stdio.h>
#include <stdlib.h>

#include "board.h"

enum { ARENA_BYTES = 1 << 20, STACK_BYTES = 1 << 16 };

extern const uint8_t model_file[];
void* micro_start(const void* model, uint8_t* arena, size_t bytes);
void micro_fill_inputs(void* interpreter, int (*random)(void));
int micro_run(void* interpreter);
size_t micro_arena_bytes(void* interpreter);

static void* arena;

/* These are the hooks of the driver. */
#define UNUSED __attribute__((unused))
#define REGIONS UNUSED const uint64_t *addresses, UNUSED const size_t *sizes, UNUSED int count
void ethosu_flush_dcache(REGIONS) { board_clean_dcache(arena, ARENA_BYTES); }
void ethosu_invalidate_dcache(REGIONS) { board_invalidate_dcache(arena, ARENA_BYTES); }

int main(void) {
  arena = board_open(ARENA_BYTES, 0);
  void* interpreter = micro_start(model_file, arena, ARENA_BYTES);
  if (!interpreter) board_fail("TFLite Micro refused the model");
  micro_fill_inputs(interpreter, rand);
  printf("arena: %d\n", (int)micro_arena_bytes(interpreter));
  return board_measure(micro_run, interpreter, STACK_BYTES);
}
