/* A stand-in for the part of Arm's Ethos-U core driver 1.0 that blocking inference needs. Source
 * that builds against this builds against Arm's header of the same name. */
#ifndef ETHOSU_DRIVER_H
#define ETHOSU_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ETHOSU_DRIVER_VERSION_MAJOR 1
#define ETHOSU_DRIVER_VERSION_MINOR 0
#define ETHOSU_DRIVER_VERSION_PATCH 0

struct ethosu_driver {
  uint64_t fast_memory;
  size_t fast_memory_size;
  uint32_t power_request_counter;
  bool reserved;
};

/* The board has one NPU, so the address of its registers is ignored. */
int ethosu_init(struct ethosu_driver* drv, void* base_address, const void* fast_memory,
                size_t fast_memory_size, uint32_t secure_enable, uint32_t privilege_enable);
struct ethosu_driver* ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver* drv);

/* A request that finds the NPU unpowered resets it, and its PMU. */
int ethosu_request_power(struct ethosu_driver* drv);
void ethosu_release_power(struct ethosu_driver* drv);

/* Gives 0, or -1 after a message. With fast memory, it replaces base_addr[2]. */
int ethosu_invoke_v3(struct ethosu_driver* drv, const void* custom_data_ptr, int custom_data_size,
                     uint64_t* base_addr, const size_t* base_addr_size, int num_base_addr,
                     void* user_arg);

/* Firmware may define these hooks, which are listed in the order of their calls. The index of the
 * command stream's address is -1. */
void ethosu_flush_dcache(const uint64_t* base_addr, const size_t* base_addr_size,
                         int num_base_addr);
void ethosu_inference_begin(struct ethosu_driver* drv, void* user_arg);
uint64_t ethosu_address_remap(uint64_t address, int index);
void ethosu_invalidate_dcache(const uint64_t* base_addr, const size_t* base_addr_size,
                              int num_base_addr);
void ethosu_inference_end(struct ethosu_driver* drv, void* user_arg);

#ifdef __cplusplus
}
#endif

#endif
