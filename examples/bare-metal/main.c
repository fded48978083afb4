/* Runs a model that was emitted as model.c, and has one input and one output, with no operating
 * system. It reads input.bin and writes output.bin on the host, through the debugger or QEMU
 * (Arm's semihosting). docs/emit.md has the commands. */
#include "model.h"

#include <stdbool.h>
#include <string.h>

enum { SYS_OPEN = 1, SYS_CLOSE = 2, SYS_WRITE = 5, SYS_READ = 6, SYS_EXIT_EXTENDED = 0x20 };
enum { MODE_READ = 1, MODE_WRITE = 5, APPLICATION_EXIT = 0x20026, FILE_FAILED = 100 };

static _Alignas(64) unsigned char arena[MODEL_ARENA_BYTES];
static MODEL_INPUT_0_TYPE input[MODEL_INPUT_0_COUNT];
static MODEL_OUTPUT_0_TYPE output[MODEL_OUTPUT_0_COUNT];

static int ask_host(int operation, const uintptr_t *arguments) {
    register int result __asm__("r0") = operation;
    register const uintptr_t *block __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(block) : "memory");
    return result;
}

static bool transfer(int operation, const char *path, void *data, size_t bytes) {
    const uintptr_t mode = operation == SYS_READ ? MODE_READ : MODE_WRITE;
    const int file = ask_host(SYS_OPEN, (uintptr_t[]){(uintptr_t)path, mode, strlen(path)});
    return file >= 0 &&
           ask_host(operation, (uintptr_t[]){(uintptr_t)file, (uintptr_t)data, bytes}) == 0 &&
           ask_host(SYS_CLOSE, (uintptr_t[]){(uintptr_t)file}) == 0;
}

_Noreturn void stop(int status);
_Noreturn void stop(int status) {
    for (;;)
        ask_host(SYS_EXIT_EXTENDED, (uintptr_t[]){APPLICATION_EXIT, (uintptr_t)status});
}

int main(void) {
    if (!transfer(SYS_READ, "input.bin", input, sizeof input))
        return FILE_FAILED;
    const int status = model_run(arena, (const void *[]){input}, (void *[]){output});
    if (status != 0)
        return status;
    return transfer(SYS_WRITE, "output.bin", output, sizeof output) ? 0 : FILE_FAILED;
}
