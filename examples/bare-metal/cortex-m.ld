/* The memory of Arm's MPS2 boards, which QEMU has as mps2-an385 (Cortex-M3), mps2-an386 (M4) and
 * mps2-an500 (M7). For another device, change these two lines. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}

ENTRY(reset)

SECTIONS {
    .vectors : { KEEP(*(.vectors)) } > FLASH
    .text : { *(.text*) } > FLASH
    .rodata : { *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : ALIGN(4) { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : ALIGN(4) { bss_start = .; *(.bss*) . = ALIGN(4); bss_end = .; } > RAM
    data_source = LOADADDR(.data);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
