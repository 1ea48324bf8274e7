/* What firmware sees of the emulated board. board.py builds it, and serves its NPU. */
#ifndef TG_BOARD_H
#define TG_BOARD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BOARD_CACHE_LINE_BYTES 32

/* Call this first, and once. It starts the NPU's driver, and gives the arena, which is the only RAM
 * that the NPU shares with the CPU. The arena holds junk, and an access beside it is a fault. */
void* board_open(size_t arena_bytes, size_t fast_memory_bytes);

/* Both act on every cache line that the bytes touch. */
void board_clean_dcache(const void* start, size_t bytes);
void board_invalidate_dcache(const void* start, size_t bytes);
#define TG_CLEAN_DCACHE board_clean_dcache
#define TG_INVALIDATE_DCACHE board_invalidate_dcache

/* Calls the function on a stack of so many bytes, and prints its instructions and its use of that
 * stack. The driver and the cache maintenance count towards neither. A native build only calls. */
int board_measure(int (*function)(void*), void* argument, size_t stack_bytes);

/* Prints the reason, and ends the run with a failure. */
__attribute__((noreturn, format(printf, 1, 2))) void board_fail(const char* format, ...);

#ifdef __cplusplus
}
#endif

#endif
