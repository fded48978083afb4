/* What the tests need of the operating system. */
#ifndef FXQ_TESTS_SYSTEM_H
#define FXQ_TESTS_SYSTEM_H

#include <stddef.h>

/* Makes an empty folder the working directory, until the second call removes it. */
void enter_new_folder(void);
void remove_folder(void);

/* Whole pages, and after them one that cannot be touched. WebAssembly has no such pages. */
size_t page_bytes(void);
char *map_guarded(size_t bytes);
void unmap_guarded(char *start, size_t bytes);

/* How many this process has, or -1 where the system does not tell. */
int process_threads(void);

/* Limits the test's memory to 1 GiB and its processor time to a minute. It suits a fixture. */
void set_caps(void);

#if defined(_WIN32)
char *strsep(char **rest, const char *separators);
#endif

#endif
