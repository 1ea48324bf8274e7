/* A stand-in for the header of Arm's driver with this name. It has the events that the simulator
 * counts. Their values here are the hardware's numbers, which Arm's are not, so use the names. */
#ifndef PMU_ETHOSU_H
#define PMU_ETHOSU_H

#include <stdint.h>

#include "ethosu_driver.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ETHOSU_PMU_CNT1_Msk 0x01UL
#define ETHOSU_PMU_CNT2_Msk 0x02UL
#define ETHOSU_PMU_CNT3_Msk 0x04UL
#define ETHOSU_PMU_CNT4_Msk 0x08UL
#define ETHOSU_PMU_CCNT_Msk 0x80000000UL
#if defined(ETHOSU85)
#define ETHOSU_PMU_NCOUNTERS 8
#define ETHOSU_PMU_CNT5_Msk 0x10UL
#define ETHOSU_PMU_CNT6_Msk 0x20UL
#define ETHOSU_PMU_CNT7_Msk 0x40UL
#define ETHOSU_PMU_CNT8_Msk 0x80UL
#elif defined(ETHOSU55) || defined(ETHOSU65)
#define ETHOSU_PMU_NCOUNTERS 4
#else
#error Define ETHOSU55, ETHOSU65 or ETHOSU85.
#endif

enum ethosu_pmu_event_type {
  ETHOSU_PMU_NO_EVENT = 0,
  ETHOSU_PMU_CYCLE = 17,
  ETHOSU_PMU_NPU_IDLE = 32,
  ETHOSU_PMU_CC_STALLED_ON_BLOCKDEP = 33,
  ETHOSU_PMU_NPU_ACTIVE = 35,
  ETHOSU_PMU_MAC_ACTIVE = 48,
  ETHOSU_PMU_MAC_STALLED_BY_IB = 55,
  ETHOSU_PMU_AO_ACTIVE = 64,
  ETHOSU_PMU_AO_STALLED_BY_OB = 69,
  ETHOSU_PMU_WD_ACTIVE = 80,
#ifdef ETHOSU85
  ETHOSU_PMU_MAC_STALLED_BY_W = 53,
  ETHOSU_PMU_SRAM_RD_TRANS_ACCEPTED = 128,
  ETHOSU_PMU_SRAM_RD_DATA_BEAT_RECEIVED = 130,
  ETHOSU_PMU_SRAM_WR_TRANS_ACCEPTED = 132,
  ETHOSU_PMU_SRAM_WR_DATA_BEAT_WRITTEN = 135,
  ETHOSU_PMU_EXT_RD_TRANS_ACCEPTED = 384,
  ETHOSU_PMU_EXT_RD_DATA_BEAT_RECEIVED = 386,
  ETHOSU_PMU_EXT_WR_TRANS_ACCEPTED = 388,
  ETHOSU_PMU_EXT_WR_DATA_BEAT_WRITTEN = 391
#else
  ETHOSU_PMU_CC_STALLED_ON_SHRAM_RECONFIG = 34,
  ETHOSU_PMU_MAC_STALLED_BY_WD = 53,
  ETHOSU_PMU_WD_STALLED_BY_WS = 82,
  ETHOSU_PMU_AXI0_RD_TRANS_ACCEPTED = 128,
  ETHOSU_PMU_AXI0_RD_DATA_BEAT_RECEIVED = 130,
  ETHOSU_PMU_AXI0_WR_TRANS_ACCEPTED = 132,
  ETHOSU_PMU_AXI0_WR_DATA_BEAT_WRITTEN = 135,
  ETHOSU_PMU_AXI1_RD_TRANS_ACCEPTED = 384,
  ETHOSU_PMU_AXI1_RD_DATA_BEAT_RECEIVED = 386,
  ETHOSU_PMU_AXI1_WR_TRANS_ACCEPTED = 388,
  ETHOSU_PMU_AXI1_WR_DATA_BEAT_WRITTEN = 391
#endif
};

/* Enabling the PMU requests power, and disabling it releases that request. */
void ETHOSU_PMU_Enable(struct ethosu_driver* drv);
void ETHOSU_PMU_Disable(struct ethosu_driver* drv);
uint32_t ETHOSU_PMU_Get_NumEventCounters(void);
void ETHOSU_PMU_Set_EVTYPER(struct ethosu_driver* drv, uint32_t num,
                            enum ethosu_pmu_event_type type);
void ETHOSU_PMU_CNTR_Enable(struct ethosu_driver* drv, uint32_t mask);
void ETHOSU_PMU_CNTR_Disable(struct ethosu_driver* drv, uint32_t mask);
void ETHOSU_PMU_CYCCNT_Reset(struct ethosu_driver* drv);
void ETHOSU_PMU_EVCNTR_ALL_Reset(struct ethosu_driver* drv);
uint64_t ETHOSU_PMU_Get_CCNTR(struct ethosu_driver* drv);
uint32_t ETHOSU_PMU_Get_EVCNTR(struct ethosu_driver* drv, uint32_t num);
uint32_t ETHOSU_PMU_Get_CNTR_OVS(struct ethosu_driver* drv);
/* This clears the overflow flags in the mask. */
void ETHOSU_PMU_Set_CNTR_OVS(struct ethosu_driver* drv, uint32_t mask);
void ETHOSU_PMU_PMCCNTR_CFG_Set_Start_Event(struct ethosu_driver* drv,
                                            enum ethosu_pmu_event_type start_event);
void ETHOSU_PMU_PMCCNTR_CFG_Set_Stop_Event(struct ethosu_driver* drv,
                                           enum ethosu_pmu_event_type stop_event);

#ifdef __cplusplus
}
#endif

#endif
