/* A simulated NPU as registers, memory and an interrupt line, for a driver or a system emulator.
 * docs/reference/device.md has the registers. A device is for one thread at a time. No function
 * here ends the process: those that can fail return 0 or NULL, and tg_device_error() says why. */
#ifndef TENSORGLASS_DEVICE_H
#define TENSORGLASS_DEVICE_H

#include <stddef.h>
#include <stdint.h>

#include "tensorglass/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Beside Arm's registers, the device has these of its firmware. Numbers in brackets are bits.
 *
 *   0x1000: VERSION: a byte each for major, minor and patch
 *   0x1004: CAPABILITIES: watchdog (0), bus time-out (1), power gating (2), thermal sensor (3)
 *   0x1008, 0x100C: WATCHDOG_US, WATCHDOG_FEED: the period; any write feeds it, and so does a start
 *   0x1010, 0x1014: BUS_TIMEOUT_US, DMA_RESET: the time-out; reads 1 while the DMA is wedged, and
 *       writing 1 frees it. RESET does not
 *   0x1018: ERROR: watchdog (0), bus time-out (1)
 *   0x101C: POWER: gated (0)
 *   0x1020, 0x1024, 0x1028: CLOCK_KHZ, MILLIVOLTS, MILLICELSIUS: as they are now
 *   0x102C, 0x1030: THERMAL, WARNING_MILLICELSIUS: above the warning level (0), has warned (1;
 *       write 1 to clear), interrupt on that (2); the level
 *   0x1034: BUS_SHARE: thousandths of the bus that other masters leave
 *   0x1038, 0x103C: RESET_US, WAKE_US
 *   0x1040: NANOJOULES: two words; since the start
 *   0x1048, 0x104C: LOAD_SHARE, STORE_SHARE: millionths of the last stream's time that waited for
 *       reads, and for writes
 */

/* How many bytes of addresses the registers take. */
#define TG_DEVICE_REGISTER_BYTES 0x2000
#define TG_DEVICE_NEVER UINT64_MAX

typedef struct tg_device tg_device;

/* `target` is a built-in name or a TOML file. */
TG_EXPORT tg_device* tg_device_open(const char* target);
TG_EXPORT void tg_device_close(tg_device* device);
/* This thread's last failure. The text stays until its next. */
TG_EXPORT const char* tg_device_error(void);

/* Puts `bytes` of your memory at a bus address. It must stay until it is unmapped. The NPU reads
 * and writes it only within tg_device_write() and tg_device_advance(); an access to what is not
 * mapped is a bus abort. */
TG_EXPORT int tg_device_map(tg_device* device, uint64_t address, void* memory, size_t bytes,
                            int is_writable);
TG_EXPORT int tg_device_unmap(tg_device* device, uint64_t address);

/* An offset that is no register's reads as 0, and takes no write. Neither takes any time. */
TG_EXPORT uint32_t tg_device_read(tg_device* device, uint32_t offset);
TG_EXPORT int tg_device_write(tg_device* device, uint32_t offset, uint32_t value);
/* The level of the interrupt line. */
TG_EXPORT int tg_device_interrupt(const tg_device* device);

/* Simulated time, in nanoseconds from the opening. It passes only in tg_device_advance(). */
TG_EXPORT uint64_t tg_device_now(const tg_device* device);
/* When the device next does something of itself, for an emulator's timer. */
TG_EXPORT uint64_t tg_device_next_event(const tg_device* device);
TG_EXPORT int tg_device_advance(tg_device* device, uint64_t until);

/* The world around it. `fault` is a name such as "bus_stall", which the next stream gets. */
TG_EXPORT int tg_device_set_ambient(tg_device* device, double celsius);
TG_EXPORT int tg_device_set_bus_traffic(tg_device* device, double share);
TG_EXPORT int tg_device_inject(tg_device* device, const char* fault);

#ifdef __cplusplus
}
#endif

#endif
