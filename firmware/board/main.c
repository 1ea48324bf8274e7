/* Runs a model's self-test, and measures each of its inferences. board.py defines MODEL(name) and
 * MODEL_MACRO(name) to add the model's prefix. */
#include <stdio.h>

#include "board.h"
#include "model.h"

/* The linker's --wrap sends the self-test's calls here. */
int MODEL_REAL_RUN(void* arena);
int MODEL_WRAPPED_RUN(void* arena) {
  return board_measure(MODEL_REAL_RUN, arena, MODEL_MACRO(STACK_BYTES));
}

int main(void) {
  if (!MODEL_MACRO(HAS_SELF_TEST)) board_fail("the folder has no self-test, so give it a --main");
  void* arena = board_open(MODEL_MACRO(ARENA_BYTES), MODEL_MACRO(FAST_MEMORY_BYTES));
  const int result = MODEL(self_test)(arena);
  if (result != 0) board_fail("the self-test failed, with %d", result);
  printf("The self-test passed.\n");
  return 0;
}
