/* Calls of an Ethos-U through Arm's driver, and the cache maintenance around them. */
#ifndef TG_NPU_H
#define TG_NPU_H

#include <ethosu_driver.h>

#include "tg_base.h"

/* The NPU reads its commands and weights in place. */
#define TG_NPU_DATA __attribute__((aligned(16)))

/* The driver's own hooks maintain the whole arena for each call. So where the data cache is a
   Cortex-M's, or the build defines both of these macros, we maintain only the bytes that cross,
   and the hooks see regions of no size. */
#if defined(TG_CLEAN_DCACHE)
#define TG_MAINTAINS_CACHE 1
#elif defined(__GNUC__) && defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
/* These are the system control block's CCR.DC, DCCMVAC and DCIMVAC. */
#define TG_MAINTAINS_CACHE (*(volatile const uint32_t*)0xE000ED14U >> 16 & 1)
#define TG_CLEAN_DCACHE(start, bytes) tg_each_line((volatile uint32_t*)0xE000EF68U, start, bytes)
#define TG_INVALIDATE_DCACHE(start, bytes) \
  tg_each_line((volatile uint32_t*)0xE000EF5CU, start, bytes)

TG_KERNEL void tg_each_line(volatile uint32_t* operation, const void* start, size_t bytes) {
  __asm__ volatile("dsb" ::: "memory");
  for (uintptr_t line = (uintptr_t)start / 32 * 32; line < (uintptr_t)start + bytes; line += 32)
    *operation = line;
  __asm__ volatile("dsb\n\tisb" ::: "memory");
}
#else
#define TG_MAINTAINS_CACHE 0
#define TG_CLEAN_DCACHE(start, bytes) ((void)(start), (void)(bytes))
#define TG_INVALIDATE_DCACHE(start, bytes) ((void)(start), (void)(bytes))
#endif

/* Writes back what the CPU has written, before the NPU reads those bytes or writes over them. */
TG_INLINE void tg_hand_over(uint8_t* start, size_t bytes) {
  if (TG_MAINTAINS_CACHE) TG_CLEAN_DCACHE(start, bytes);
}

/* Drops the CPU's copy of what the NPU has written. */
TG_INLINE void tg_take_back(uint8_t* start, size_t bytes) {
  if (TG_MAINTAINS_CACHE) TG_INVALIDATE_DCACHE(start, bytes);
}

struct tg_npu_call {
  /* The driver's payload, which holds the command stream. */
  const uint8_t* commands;
  const uint8_t *constants, *fast_constants;
  uint32_t command_bytes, constant_bytes, fast_constant_bytes;
  uint32_t tensor_bytes, fast_memory_bytes;
};

/* Gives 0 if the NPU has finished the call. */
TG_KERNEL int tg_call_npu(const struct tg_npu_call* call, uint8_t* tensors) {
  /* The driver puts its fast memory in the third place. If it has none, it refuses this address,
     which is not aligned, where the NPU would write over the tensors. */
  uint64_t addresses[4] = {(uintptr_t)call->constants, (uintptr_t)tensors,
                           (uintptr_t)tensors + (call->fast_memory_bytes > 0 ? 8 : 0),
                           (uintptr_t)call->fast_constants};
  size_t sizes[4] = {call->constant_bytes, call->tensor_bytes, call->fast_memory_bytes,
                     call->fast_constant_bytes};
  if (TG_MAINTAINS_CACHE) sizes[0] = sizes[1] = sizes[3] = 0;
  struct ethosu_driver* driver = ethosu_reserve_driver();
  if (!driver) return -1;
  const int status = ethosu_invoke_v3(driver, call->commands, (int)call->command_bytes, addresses,
                                      sizes, call->fast_constants ? 4 : 3, NULL);
  ethosu_release_driver(driver);
  return status;
}

#endif
