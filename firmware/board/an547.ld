/* QEMU's mps3-an547 starts from the vectors at 0. All else is in its 2 GiB of DDR, with gaps that
   the memory protection unit turns into faults. */
MEMORY {
  VECTORS (r) : ORIGIN = 0, LENGTH = 1K
  FLASH (rx) : ORIGIN = 0x60000000, LENGTH = 192M
  RAM (rw) : ORIGIN = 0x6D000000, LENGTH = 16M
}

ENTRY(on_reset)
flash_start = ORIGIN(FLASH);
ram_start = ORIGIN(RAM);
ram_end = ORIGIN(RAM) + LENGTH(RAM);
arena_start = 0x70000000;

SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > VECTORS
  .text : { *(.text .text.*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .init_array : {
    __init_array_start = .;
    KEEP(*(SORT(.init_array*)))
    __init_array_end = .;
  } > FLASH
  .rodata : { *(.rodata .rodata.*) } > FLASH
  flash_end = ALIGN(1K);

  .data : { *(.data .data.*) } > RAM
  .bss (NOLOAD) : { *(.bss .bss.* COMMON) } > RAM
  /* The heap follows this stack, and the main stack comes down from the end of the RAM. */
  measured_stack_start = ALIGN(8);
  measured_stack_end = measured_stack_start + 1M;
  end = measured_stack_end + 32;
}
