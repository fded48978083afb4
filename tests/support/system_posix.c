#include "support/support.h"

#include <dirent.h>
#include <ftw.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static char folder[32];

void enter_new_folder(void) {
    snprintf(folder, sizeof folder, "/tmp/fxq-test-XXXXXX");
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

void remove_folder(void) {
    ck_assert(chdir("/") == 0);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

char *map_guarded(size_t bytes) {
    char *start = mmap(NULL, bytes + page_bytes(), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(start != MAP_FAILED && mprotect(start + bytes, page_bytes(), PROT_NONE) == 0);
    return start;
}

void unmap_guarded(char *start, size_t bytes) {
    munmap(start, bytes + page_bytes());
}

int process_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return -1;
    int count = 0;
    for (const struct dirent *entry = NULL; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* Far above what the tests need, and far below what they would without the limits. */
enum { CAP_SECONDS = 60, CAP_BYTES = 1 << 30 };

void set_caps(void) {
    ck_assert(setrlimit(RLIMIT_CPU, &(struct rlimit){CAP_SECONDS, CAP_SECONDS}) == 0);
    /* AddressSanitizer reserves terabytes. */
    if (!HAS_ADDRESS_SANITIZER)
        ck_assert(setrlimit(RLIMIT_AS, &(struct rlimit){CAP_BYTES, CAP_BYTES}) == 0);
}
