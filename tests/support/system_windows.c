#include "support/support.h"

#include <windows.h>

#include <tlhelp32.h>

static wchar_t parent[MAX_PATH], folder[64];

/* On the drive that the program started on, which paths from the source's root take for granted. */
void enter_new_folder(void) {
    static unsigned count;
    if (!*parent)
        GetCurrentDirectoryW(MAX_PATH, parent);
    swprintf(folder, COUNT_OF(folder), L"fxq-test-%lu-%u-%lu", GetCurrentProcessId(), count++,
             GetTickCount());
    ck_assert(SetCurrentDirectoryW(parent) && CreateDirectoryW(folder, NULL) &&
              SetCurrentDirectoryW(folder));
}

/* Tests remove the folders that they make. */
void remove_folder(void) {
    WIN32_FIND_DATAW entry;
    HANDLE list = FindFirstFileW(L"*", &entry);
    do
        DeleteFileW(entry.cFileName);
    while (FindNextFileW(list, &entry));
    FindClose(list);
    ck_assert(SetCurrentDirectoryW(parent) && RemoveDirectoryW(folder));
}

size_t page_bytes(void) {
    return 4096;
}

char *map_guarded(size_t bytes) {
    char *start = VirtualAlloc(NULL, bytes + page_bytes(), MEM_RESERVE, PAGE_NOACCESS);
    ck_assert(start && (!bytes || VirtualAlloc(start, bytes, MEM_COMMIT, PAGE_READWRITE)));
    return start;
}

void unmap_guarded(char *start, size_t bytes) {
    (void)bytes;
    VirtualFree(start, 0, MEM_RELEASE);
}

int process_threads(void) {
    HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 entry = {sizeof entry};
    int count = 0;
    for (bool is_there = Thread32First(all, &entry); is_there; is_there = Thread32Next(all, &entry))
        count += entry.th32OwnerProcessID == GetCurrentProcessId();
    CloseHandle(all);
    return count;
}

char *strsep(char **rest, const char *separators) {
    char *start = *rest;
    *rest = start ? strpbrk(start, separators) : NULL;
    if (*rest)
        *(*rest)++ = '\0';
    return start;
}
