/* The board as a Linux process, which is quicker to build, but counts nothing. */
#include <sys/mman.h>
#include <unistd.h>

#include "board.h"
#include "platform.h"

/* The arena has an address that the NPU can reach, and ends where its pages do. */
uint8_t* platform_map_arena(size_t bytes) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE), mapped = (bytes / page + 1) * page;
  uint8_t* start = mmap((void*)0x70000000, mapped, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (start == MAP_FAILED) board_fail("the arena's address is taken");
  return start + mapped - bytes;
}

int board_measure(int (*function)(void*), void* argument, size_t stack_bytes) {
  (void)stack_bytes;
  return function(argument);
}
