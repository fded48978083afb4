/* What compilers spell differently for each system. */
#ifndef FXQ_BASE_OS_COMPILER_H
#define FXQ_BASE_OS_COMPILER_H

/* MinGW links its own printf(), which is C99's, but takes that word to mean Microsoft's. */
#if defined(__MINGW32__) && !defined(__clang__)
#define PRINTF_FORMAT gnu_printf
#else
#define PRINTF_FORMAT printf
#endif

#endif
