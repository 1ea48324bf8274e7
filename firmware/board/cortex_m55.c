/* Start-up, memory protection and counting on QEMU's mps3-an547. */
#include <stdio.h>
#include <stdlib.h>

#include "board.h"
#include "platform.h"

#define REGISTER(address) (*(volatile uint32_t*)(address))
#define CFSR REGISTER(0xE000ED28)
#define MMFAR REGISTER(0xE000ED34)
#define CPACR REGISTER(0xE000ED88)
#define MPU_CTRL REGISTER(0xE000ED94)
#define MPU_RNR REGISTER(0xE000ED98)
#define MPU_RBAR REGISTER(0xE000ED9C)
#define MPU_RLAR REGISTER(0xE000EDA0)
#define MPU_MAIR0 REGISTER(0xE000EDC0)
#define CFSR_MMARVALID (1u << 7)
#define CFSR_STKOF (1u << 20)

/* The system counter runs at 32 MHz, and board.py makes an instruction take 128 ns. */
#define COUNTER 0x58100000u
#define COUNTER_LOW REGISTER(COUNTER + 8)
#define COUNTER_HIGH REGISTER(COUNTER + 12)
#define TICKS_PER_1000_INSTRUCTIONS 4096

#define STACK_PAINT 0xC5C5C5C5u

/* These are in an547.ld. */
extern uint8_t flash_start[], flash_end[], ram_start[], ram_end[], arena_start[];
extern uint32_t measured_stack_start[], measured_stack_end[];

/* This is in stacks.s. */
int call_measured(int (*function)(void*), void* argument, void* stack_end, void* stack_limit);
/* These are in the C library. */
void initialise_monitor_handles(void);
void __libc_init_array(void);
int main(void);

/* The C library calls these, which its start files would have. */
void _init(void) {}
void _fini(void) {}

enum access { READ_AND_RUN = 4, READ_AND_WRITE = 1 };

static void allow(uint32_t region, const void* start, const void* end, enum access access) {
  MPU_RNR = region;
  MPU_RBAR = (uintptr_t)start | access;
  MPU_RLAR = (((uintptr_t)end - 1) & ~31u) | 1;
  __asm volatile("dsb\n isb" ::: "memory");
}

uint8_t* platform_map_arena(size_t bytes) {
  if (bytes > 0) allow(3, arena_start, arena_start + bytes, READ_AND_WRITE);
  return arena_start;
}

static uint64_t ticks(void) { return (uint64_t)COUNTER_HIGH << 32 | COUNTER_LOW; }

int board_measure(int (*function)(void*), void* argument, size_t stack_bytes) {
  if (stack_bytes / 4 > (size_t)(measured_stack_end - measured_stack_start))
    board_fail("the board has no stack of %lu bytes", (unsigned long)stack_bytes);
  /* The limit register ignores its three low bits. */
  uint32_t* const limit = measured_stack_end - stack_bytes / 8 * 2;
  for (uint32_t* word = limit; word < measured_stack_end; ++word) *word = STACK_PAINT;
  const uint64_t before = ticks();
  const int result = call_measured(function, argument, measured_stack_end, limit);
  const uint64_t instructions = (ticks() - before) * 1000 / TICKS_PER_1000_INSTRUCTIONS;
  const uint32_t* deepest = limit;
  while (deepest < measured_stack_end && *deepest == STACK_PAINT) ++deepest;
  printf("inference: %llu CPU instructions, %d bytes of stack\n", (unsigned long long)instructions,
         4 * (int)(measured_stack_end - deepest));
  return result;
}

static void on_fault(void) {
  const unsigned long status = CFSR, address = MMFAR;
  if (status & CFSR_MMARVALID) board_fail("an access at %#lx is outside the arena", address);
  /* Taking any fault may pass the limit too, so this cause is named only if there is no other. */
  if (status == CFSR_STKOF) board_fail("the stack has passed its stated size");
  board_fail("the processor faulted, with CFSR %#lx", status);
}

/* QEMU has loaded the initialised data, and cleared the rest. */
void on_reset(void) {
  CPACR |= 0xFu << 20;
  MPU_MAIR0 = 0xFF;
  allow(0, flash_start, flash_end, READ_AND_RUN);
  allow(1, ram_start, ram_end, READ_AND_WRITE);
  allow(2, (void*)COUNTER, (void*)(COUNTER + 0x1000), READ_AND_WRITE);
  MPU_CTRL = 1;
  initialise_monitor_handles();
  __libc_init_array();
  exit(main());
}

/* No other handler is enabled, so each fault becomes a HardFault. */
__attribute__((section(".vectors"), used)) static const struct {
  void* stack;
  void (*handlers[3])(void);
} vectors = {ram_end, {on_reset, on_fault, on_fault}};
