/* The link to board.py, which holds the NPU and the memory behind the data cache. On QEMU the C
 * library's files are the host's, by semihosting. */
#include "board.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "platform.h"
#ifdef BOARD_HAS_NPU
#include "ethosu_driver.h"
#endif

/* npu_link.py has the same list. */
enum request { OPEN, CLEAN, INVALIDATE, READ, WRITE, AWAIT_RESET, RUN };

#define JUNK 0xA5
/* Only the NPU reaches this address. */
#define FAST_MEMORY ((void*)0x21000000)

static int requests, replies;
static uint8_t* arena;
static size_t arena_size, arena_lines_size;

void board_fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  printf("board: ");
  vprintf(format, arguments);
  printf("\n");
  va_end(arguments);
  fflush(stdout);
  _exit(1);
}

static void transfer(int file, void* start, size_t bytes) {
  for (uint8_t* at = start; bytes > 0;) {
    const long moved = file == requests ? write(file, at, bytes) : read(file, at, bytes);
    if (moved <= 0) board_fail("the link to the NPU is closed");
    at += moved;
    bytes -= (size_t)moved;
  }
}

/* The host gets the CPU's view of these bytes, and replaces it. */
static uint32_t ask(enum request request, uint32_t first, uint32_t second, void* view,
                    size_t bytes) {
  uint32_t words[] = {request, first, second, (uint32_t)(uintptr_t)view, (uint32_t)bytes};
  transfer(requests, words, sizeof words);
  transfer(requests, view, bytes);
  transfer(replies, view, bytes);
  transfer(replies, words, sizeof words[0]);
  return words[0];
}

uint32_t npu_read(uint32_t offset) { return ask(READ, offset, 0, NULL, 0); }
void npu_write(uint32_t offset, uint32_t value) { ask(WRITE, offset, value, NULL, 0); }
void npu_await_reset(void) { ask(AWAIT_RESET, 0, 0, NULL, 0); }
void npu_run(uint32_t command) { ask(RUN, command, 0, arena, arena_lines_size); }

static uintptr_t line_start(uintptr_t address) {
  return address / BOARD_CACHE_LINE_BYTES * BOARD_CACHE_LINE_BYTES;
}

static uintptr_t line_end(uintptr_t address) {
  return line_start(address + BOARD_CACHE_LINE_BYTES - 1);
}

static void maintain(enum request request, const void* start, size_t bytes) {
  if (bytes == 0) return;
  const uintptr_t first = line_start((uintptr_t)start), end = line_end((uintptr_t)start + bytes);
  if (first < (uintptr_t)arena || end > (uintptr_t)arena + arena_lines_size)
    board_fail("cache maintenance at %p is outside the arena", start);
  ask(request, 0, 0, arena + (first - (uintptr_t)arena), end - first);
}

void board_clean_dcache(const void* start, size_t bytes) { maintain(CLEAN, start, bytes); }

void board_invalidate_dcache(const void* start, size_t bytes) {
  maintain(INVALIDATE, start, bytes);
}

/* Memory protection ends at a whole line, so it misses these bytes. */
static void check_last_line(void) {
  for (size_t i = arena_size; i < arena_lines_size; ++i)
    if (arena[i] != JUNK) board_fail("byte %lu is written, outside the arena", (unsigned long)i);
}

void* board_open(size_t arena_bytes, size_t fast_memory_bytes) {
  arena_size = arena_bytes;
  arena_lines_size = line_end(arena_bytes);
  arena = platform_map_arena(arena_lines_size);
  memset(arena, JUNK, arena_lines_size);
  atexit(check_last_line);
  requests = open("requests", O_WRONLY | O_TRUNC);
  replies = open("replies", O_RDONLY);
  ask(OPEN, (uint32_t)arena_bytes, (uint32_t)fast_memory_bytes, arena, arena_lines_size);
#ifdef BOARD_HAS_NPU
  static struct ethosu_driver driver;
  if (ethosu_init(&driver, NULL, fast_memory_bytes ? FAST_MEMORY : NULL, fast_memory_bytes, 1, 1))
    board_fail("the driver did not start");
#endif
  return arena;
}
