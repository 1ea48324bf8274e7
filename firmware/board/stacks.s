/* Measured code runs on the process stack, whose limit the processor checks, and the system counter
 * runs only then. All else runs on the main stack. */
  .syntax unified
  .thumb
  .text

  .equ COUNTER_CONTROL, 0x58100000
  .equ CONTROL_SPSEL, 2

/* This changes r4 and r5. */
  .macro set_measuring on
  mrs r4, control
  mov r5, #\on
  bfi r4, r5, #1, #1
  msr control, r4
  isb
  ldr r4, =COUNTER_CONTROL
  str r5, [r4]
  .endm

  .global call_measured
  .thumb_func
call_measured:
  push {r4-r6, lr}
  msr psp, r2
  msr psplim, r3
  mov r6, r0
  mov r0, r1
  set_measuring 1
  blx r6
  set_measuring 0
  pop {r4-r6, pc}

/* The linker's --wrap sends calls of `name` here. It may have up to eight words of arguments. */
  .macro unmeasured name
  .section .text.\name
  .global __wrap_\name
  .thumb_func
__wrap_\name:
  mrs ip, control
  tst ip, #CONTROL_SPSEL
  bne 1f
  b __real_\name
1:
  bic ip, #CONTROL_SPSEL
  msr control, ip
  isb
  push {r4-r8, lr}
  set_measuring 0
  mrs ip, psp
  ldm ip, {r4-r7}
  push {r4-r7}
  bl __real_\name
  add sp, #16
  set_measuring 1
  /* The saved registers are on the main stack, which is no longer the current one. */
  mrs ip, msp
  ldm ip!, {r4-r8, lr}
  msr msp, ip
  bx lr
  .ltorg
  .endm

  unmeasured board_clean_dcache
  unmeasured board_invalidate_dcache
  unmeasured ethosu_invoke_v3
  unmeasured ethosu_release_driver
  unmeasured ethosu_reserve_driver
