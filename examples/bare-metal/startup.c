/* The least that a Cortex-M needs to reach main(): a vector table, and memory that is set up. */
#include <stdint.h>

/* From cortex-m.ld. */
extern uint32_t data_source[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

int main(void);
void reset(void);
/* The application's: main() has returned that status, or the processor has met a fault. */
_Noreturn void stop(int status);

void reset(void) {
#if defined(__ARM_FP)
    *(volatile uint32_t *)0xe000ed88 |= 0xfU << 20; /* CPACR: turns the floating-point unit on */
    __asm__ volatile("dsb; isb");
#endif
    for (uint32_t *to = data_start, *from = data_source; to < data_end;)
        *to++ = *from++;
    for (uint32_t *to = bss_start; to < bss_end;)
        *to++ = 0;
    stop(main());
}

static void fault(void) {
    stop(-1);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
