/* The stand-in refuses what Arm's driver refuses, and drives the simulated NPU's registers. */
#include <stdio.h>
#include <string.h>

#include "board.h"
#include "ethosu_driver.h"
#include "platform.h"

enum {
  ID = 0x000,
  STATUS = 0x004,
  RESET = 0x00C,
  QBASE = 0x010,
  QREAD = 0x018,
  QSIZE = 0x020,
  CONFIG = 0x028,
  BASEP = 0x080
};
enum { CMD_RUN = 1, STATUS_END_REACHED = 0x20, STATUS_FAULTS = 0x194 };
enum { RECORD_CONFIGURATION = 1, RECORD_COMMANDS = 2, RECORD_NOTHING = 5 };
enum { FAST_REGION = 2, MOST_REGIONS = 8, ALIGNMENT = 16 };

/* The product, the MACs and the stream's version must match, and a U85's numbers of ports. */
#ifdef ETHOSU85
#define MATCHED_CONFIG_BITS 0xF00007FFu
#else
#define MATCHED_CONFIG_BITS 0xF00000FFu
#endif

#define HOOK __attribute__((weak))
#define UNUSED __attribute__((unused))

HOOK void ethosu_flush_dcache(UNUSED const uint64_t* base_addr, UNUSED const size_t* base_addr_size,
                              UNUSED int num_base_addr) {}
HOOK void ethosu_invalidate_dcache(UNUSED const uint64_t* base_addr,
                                   UNUSED const size_t* base_addr_size, UNUSED int num_base_addr) {}
HOOK void ethosu_inference_begin(UNUSED struct ethosu_driver* drv, UNUSED void* user_arg) {}
HOOK void ethosu_inference_end(UNUSED struct ethosu_driver* drv, UNUSED void* user_arg) {}
HOOK uint64_t ethosu_address_remap(uint64_t address, UNUSED int index) { return address; }

static struct ethosu_driver* registered;

int ethosu_init(struct ethosu_driver* drv, UNUSED void* base_address, const void* fast_memory,
                size_t fast_memory_size, UNUSED uint32_t secure_enable,
                UNUSED uint32_t privilege_enable) {
  *drv = (struct ethosu_driver){(uintptr_t)fast_memory, fast_memory_size, 0, false};
  registered = drv;
  return 0;
}

struct ethosu_driver* ethosu_reserve_driver(void) {
  if (!registered || registered->reserved) board_fail("no NPU is free, so this would wait forever");
  registered->reserved = true;
  return registered;
}

void ethosu_release_driver(struct ethosu_driver* drv) {
  if (drv) drv->reserved = false;
}

static void reset(void) {
  npu_write(RESET, 0);
  npu_await_reset();
}

int ethosu_request_power(struct ethosu_driver* drv) {
  if (drv->power_request_counter++ == 0) reset();
  return 0;
}

void ethosu_release_power(struct ethosu_driver* drv) {
  if (drv->power_request_counter > 0) --drv->power_request_counter;
}

static int refuse(const char* reason) {
  printf("driver: %s\n", reason);
  return -1;
}

static void write_address(uint32_t offset, uint64_t address) {
  npu_write(offset, (uint32_t)address);
  npu_write(offset + 4, (uint32_t)(address >> 32));
}

struct commands {
  const uint32_t* start;
  uint32_t words;
};

/* Gives the reason for refusing a payload, or NULL. */
static const char* find_commands(const uint32_t* word, int bytes, struct commands* commands) {
  if (bytes < 4 || bytes % 4 != 0 || memcmp(word, "COP1", 4) != 0)
    return "the payload is not COP1 and whole words";
  const uint32_t* const end = word + bytes / 4;
  for (++word; word < end; ++word) {
    const uint32_t record = *word & 0xFF;
    if (record == RECORD_CONFIGURATION) {
      if ((word[1] ^ npu_read(CONFIG)) & MATCHED_CONFIG_BITS || word[2] >> 28 != npu_read(ID) >> 28)
        return "the payload is for another NPU";
      word += 2;
    } else if (record == RECORD_COMMANDS) {
      *commands = (struct commands){word + 1, (*word & 0xFF00) << 8 | *word >> 16};
      word += commands->words;
    } else if (record != RECORD_NOTHING) {
      return "the payload has an unknown record";
    }
  }
  if (!commands->start) return "the payload has no commands";
  return (uintptr_t)commands->start % ALIGNMENT ? "the commands are not aligned to 16 bytes" : NULL;
}

int ethosu_invoke_v3(struct ethosu_driver* drv, const void* custom_data_ptr, int custom_data_size,
                     uint64_t* base_addr, const size_t* base_addr_size, int num_base_addr,
                     void* user_arg) {
  struct commands commands = {NULL, 0};
  const char* const flaw = find_commands(custom_data_ptr, custom_data_size, &commands);
  if (flaw) return refuse(flaw);
  if (num_base_addr > MOST_REGIONS) return refuse("there are more than 8 regions");
  if (drv->fast_memory && num_base_addr > FAST_REGION) {
    if (base_addr_size[FAST_REGION] > drv->fast_memory_size)
      return refuse("the fast memory is too small");
    base_addr[FAST_REGION] = drv->fast_memory;
  }
  for (int i = 0; i < num_base_addr; ++i)
    if (base_addr[i] % ALIGNMENT) return refuse("a region is not aligned to 16 bytes");

  ethosu_flush_dcache(base_addr, base_addr_size, num_base_addr);
  ethosu_request_power(drv);
  ethosu_inference_begin(drv, user_arg);
  write_address(QBASE, ethosu_address_remap((uintptr_t)commands.start, -1));
  npu_write(QSIZE, 4 * commands.words);
  for (int i = 0; i < num_base_addr; ++i)
    write_address(BASEP + 8 * (uint32_t)i, ethosu_address_remap(base_addr[i], i));
  npu_run(CMD_RUN);
  const unsigned long status = npu_read(STATUS);
  ethosu_invalidate_dcache(base_addr, base_addr_size, num_base_addr);
  ethosu_inference_end(drv, user_arg);
  ethosu_release_power(drv);
  if ((status & (STATUS_FAULTS | STATUS_END_REACHED)) == STATUS_END_REACHED) return 0;
  printf("driver: the NPU stopped with STATUS %#lx, at byte %lu of its commands\n", status,
         (unsigned long)npu_read(QREAD));
  reset();
  return -1;
}
