/* The counts are those of the simulator's timing model. */
#include "platform.h"
#include "pmu_ethosu.h"

#ifdef ETHOSU85
#define PMU 0x1000
#else
#define PMU 0
#endif

enum {
  PMCR = PMU + 0x180,
  PMCNTENSET = PMU + 0x184,
  PMCNTENCLR = PMU + 0x188,
  PMOVSSET = PMU + 0x18C,
  PMOVSCLR = PMU + 0x190,
  PMCCNTR = PMU + 0x1A0,
  PMCCNTR_CFG = PMU + 0x1A8,
  PMEVCNTR = PMU + 0x300,
  PMEVTYPER = PMU + 0x380
};
enum { PMCR_ENABLE = 1, PMCR_RESET_EVENTS = 2, PMCR_RESET_CYCLES = 4 };

/* The board has one NPU, so most functions need no driver. */
#define ANY_DRIVER __attribute__((unused)) struct ethosu_driver* drv

void ETHOSU_PMU_Enable(struct ethosu_driver* drv) {
  ethosu_request_power(drv);
  npu_write(PMCR, PMCR_ENABLE);
}

void ETHOSU_PMU_Disable(struct ethosu_driver* drv) {
  npu_write(PMCR, 0);
  ethosu_release_power(drv);
}

uint32_t ETHOSU_PMU_Get_NumEventCounters(void) { return ETHOSU_PMU_NCOUNTERS; }

void ETHOSU_PMU_Set_EVTYPER(ANY_DRIVER, uint32_t num, enum ethosu_pmu_event_type type) {
  npu_write(PMEVTYPER + 4 * num, type);
}

void ETHOSU_PMU_CNTR_Enable(ANY_DRIVER, uint32_t mask) { npu_write(PMCNTENSET, mask); }
void ETHOSU_PMU_CNTR_Disable(ANY_DRIVER, uint32_t mask) { npu_write(PMCNTENCLR, mask); }
void ETHOSU_PMU_CYCCNT_Reset(ANY_DRIVER) { npu_write(PMCR, npu_read(PMCR) | PMCR_RESET_CYCLES); }

void ETHOSU_PMU_EVCNTR_ALL_Reset(ANY_DRIVER) {
  npu_write(PMCR, npu_read(PMCR) | PMCR_RESET_EVENTS);
}

uint64_t ETHOSU_PMU_Get_CCNTR(ANY_DRIVER) {
  return (uint64_t)npu_read(PMCCNTR + 4) << 32 | npu_read(PMCCNTR);
}

uint32_t ETHOSU_PMU_Get_EVCNTR(ANY_DRIVER, uint32_t num) { return npu_read(PMEVCNTR + 4 * num); }
uint32_t ETHOSU_PMU_Get_CNTR_OVS(ANY_DRIVER) { return npu_read(PMOVSSET); }
void ETHOSU_PMU_Set_CNTR_OVS(ANY_DRIVER, uint32_t mask) { npu_write(PMOVSCLR, mask); }

void ETHOSU_PMU_PMCCNTR_CFG_Set_Start_Event(ANY_DRIVER, enum ethosu_pmu_event_type start_event) {
  npu_write(PMCCNTR_CFG, (npu_read(PMCCNTR_CFG) & 0xFFFF0000) | start_event);
}

void ETHOSU_PMU_PMCCNTR_CFG_Set_Stop_Event(ANY_DRIVER, enum ethosu_pmu_event_type stop_event) {
  npu_write(PMCCNTR_CFG, (npu_read(PMCCNTR_CFG) & 0xFFFF) | (uint32_t)stop_event << 16);
}
