/* What the board's own sources share. */
#ifndef TG_BOARD_PLATFORM_H
#define TG_BOARD_PLATFORM_H

#include <stddef.h>
#include <stdint.h>

/* This is in cortex_m55.c or native.c. The size is a whole number of cache lines. */
uint8_t* platform_map_arena(size_t bytes);

/* These reach the simulated NPU, whose registers docs/reference/device.md describes. */
uint32_t npu_read(uint32_t offset);
void npu_write(uint32_t offset, uint32_t value);
/* Lets simulated time pass until the NPU has ended its reset. */
void npu_await_reset(void);
/* Writes the command register, and returns when the NPU interrupts. */
void npu_run(uint32_t command);

#endif
