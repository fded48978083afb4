/* A descriptor is a HANDLE, of which only 32 bits count. */
#include "base/os/files.h"

#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };
enum { MOST_BYTES_A_WRITE = 16 << 20 };

static HANDLE handle_of(int descriptor) {
    return LongToHandle(descriptor);
}

bool file_error(fxq_context *ctx, const char *verb) {
    const DWORD code = GetLastError();
    wchar_t wide[256];
    char reason[3 * COUNT_OF(wide)] = "";
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL,
                                  code, 0, wide, COUNT_OF(wide), NULL);
    while (length && wcschr(L". \r\n", wide[length - 1]))
        length--;
    WideCharToMultiByte(CP_UTF8, 0, wide, (int)length, reason, sizeof reason - 1, NULL, NULL);
    return FAIL(ctx, FXQ_ERROR_IO, "cannot %s: %s (error %lu)", verb, reason, code);
}

int folder_length(const char *path) {
    int length = *path && path[1] == ':' ? 2 : 0;
    for (int i = length; path[i]; i++)
        length = path[i] == '/' || path[i] == '\\' ? i + 1 : length;
    return length;
}

static void free_path(wchar_t *path) {
    const DWORD code = GetLastError();
    free(path);
    SetLastError(code);
}

static wchar_t *new_path(size_t length) {
    wchar_t *path = calloc(length, sizeof *path);
    if (!path)
        SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return path;
}

static bool is_device(const wchar_t *full) {
    return wcsncmp(full, L"\\\\.\\", 4) == 0;
}

/* The full path, in the form that has no limit of 260 characters; or NULL. */
static wchar_t *native_path(const char *path) {
    static const wchar_t local[] = L"\\\\?\\";
    static const wchar_t remote[] = L"\\\\?\\UNC";
    const int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0);
    wchar_t *given = length ? new_path((size_t)length) : NULL;
    if (!given)
        return NULL;
    MultiByteToWideChar(CP_UTF8, 0, path, -1, given, length);
    const DWORD room = GetFullPathNameW(given, 0, NULL, NULL);
    wchar_t *full = room ? new_path(room + COUNT_OF(remote)) : NULL;
    if (full)
        GetFullPathNameW(given, room, full, NULL);
    free_path(given);
    if (!full || is_device(full) || wcsncmp(full, local, wcslen(local)) == 0)
        return full;
    const bool is_remote = *full == L'\\';
    const wchar_t *prefix = is_remote ? remote : local;
    wmemmove(full + wcslen(prefix), full + is_remote, wcslen(full + is_remote) + 1);
    return wmemcpy(full, prefix, wcslen(prefix));
}

static int open_path(const char *path, DWORD access, DWORD creation, DWORD flags,
                     void *permissions) {
    SECURITY_ATTRIBUTES security = {sizeof security, permissions, .bInheritHandle = FALSE};
    wchar_t *native = native_path(path);
    HANDLE handle = native
                        ? CreateFileW(native, access, SHARE_ALL, &security, creation, flags, NULL)
                        : INVALID_HANDLE_VALUE;
    free_path(native);
    return HandleToLong(handle);
}

/* The flag lets a folder be opened, and so be told from a file that may not be read. */
int system_open_input(const char *path) {
    return open_path(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

bool system_status(int descriptor, file_status *status) {
    *status = (file_status){KIND_STREAM};
    if (GetFileType(handle_of(descriptor)) != FILE_TYPE_DISK)
        return true;
    BY_HANDLE_FILE_INFORMATION about;
    if (!GetFileInformationByHandle(handle_of(descriptor), &about))
        return false;
    *status = (file_status){
        about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? KIND_FOLDER : KIND_REGULAR,
        (int64_t)about.nFileSizeHigh << 32 | about.nFileSizeLow,
        {about.ftLastWriteTime.dwHighDateTime, about.ftLastWriteTime.dwLowDateTime}};
    return true;
}

int64_t system_read_at(int descriptor, uint64_t offset, void *bytes, size_t count) {
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    DWORD got = 0;
    if (ReadFile(handle_of(descriptor), bytes, (DWORD)count, &got, &place))
        return got;
    return GetLastError() == ERROR_HANDLE_EOF ? 0 : -1;
}

bool write_fully(int descriptor, const void *bytes, size_t count) {
    DWORD written = 0;
    for (size_t done = 0; done < count; done += written) {
        const DWORD part = count - done < MOST_BYTES_A_WRITE ? count - done : MOST_BYTES_A_WRITE;
        if (!WriteFile(handle_of(descriptor), (const char *)bytes + done, part, &written, NULL))
            return false;
        if (!written) {
            SetLastError(ERROR_DISK_FULL);
            return false;
        }
    }
    return true;
}

bool system_flush(int descriptor) {
    return FlushFileBuffers(handle_of(descriptor));
}

bool system_close(int descriptor) {
    return CloseHandle(handle_of(descriptor));
}

bool system_rename(const char *from, const char *to) {
    wchar_t *source = native_path(from);
    wchar_t *target = source ? native_path(to) : NULL;
    const bool is_moved =
        target && MoveFileExW(source, target, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH);
    free_path(source);
    free_path(target);
    return is_moved;
}

void system_remove(const char *path) {
    wchar_t *native = native_path(path);
    if (native)
        DeleteFileW(native);
    free_path(native);
}

bool system_lacked_file(void) {
    return GetLastError() == ERROR_FILE_NOT_FOUND;
}

bool system_is_stream(const char *path, bool *is_writable) {
    wchar_t *native = native_path(path);
    const bool is_stream = native && is_device(native);
    free_path(native);
    *is_writable = true;
    return is_stream;
}

/* With every link followed. Some file systems cannot tell it, and have no links. */
static void take_final_path(output_file *file, HANDLE old) {
    const DWORD room = GetFinalPathNameByHandleW(old, NULL, 0, 0);
    wchar_t *wide = room ? ARENA_NEW(&file->arena, wchar_t, room + 1) : NULL;
    char *path = wide ? ARENA_NEW(&file->arena, char, 3 * room + 1) : NULL;
    if (path && GetFinalPathNameByHandleW(old, wide, room, 0) &&
        WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, wide, -1, path, 3 * (int)room + 1, NULL,
                            NULL))
        file->path = path;
}

/* NULL on a file system that has none. */
static void *permissions_of(arena *a, HANDLE old) {
    DWORD bytes = 0;
    GetKernelObjectSecurity(old, DACL_SECURITY_INFORMATION, NULL, 0, &bytes);
    void *permissions = bytes ? ARENA_NEW(a, uint64_t, bytes / sizeof(uint64_t) + 1) : NULL;
    return permissions && GetKernelObjectSecurity(old, DACL_SECURITY_INFORMATION, permissions,
                                                  bytes, &bytes)
               ? permissions
               : NULL;
}

/* While that is set, the file vanishes with the process, however that ends. */
static bool set_transient(int descriptor, bool is_transient) {
    FILE_DISPOSITION_INFO disposition = {is_transient};
    return SetFileInformationByHandle(handle_of(descriptor), FileDispositionInfo, &disposition,
                                      sizeof disposition);
}

static int open_staged(output_file *file, void *permissions) {
    file->is_staged = true;
    for (int attempt = 0; attempt < MOST_TEMPORARY_NAMES; attempt++) {
        const char *path = failed(file->arena.ctx) ? NULL : temporary_name(file, attempt);
        const int descriptor = path ? open_path(path, GENERIC_WRITE | DELETE, CREATE_NEW,
                                                FILE_ATTRIBUTE_NORMAL, permissions)
                                    : -1;
        if (descriptor >= 0) {
            file->temporary_path = path;
            file->is_transient = set_transient(descriptor, true);
        }
        /* Another output's transient file denies access. So does a folder that may not be
         * written, whose error is that of the last attempt. */
        const DWORD code = GetLastError();
        if (descriptor >= 0 || !path ||
            (code != ERROR_FILE_EXISTS && code != ERROR_ACCESS_DENIED &&
             code != ERROR_DELETE_PENDING))
            return descriptor;
    }
    return -1;
}

int system_open_output(output_file *file) {
    const int old = open_path(file->path, GENERIC_WRITE, OPEN_EXISTING, 0, NULL);
    if (old < 0)
        return system_lacked_file() ? open_staged(file, NULL) : -1;
    if (GetFileType(handle_of(old)) != FILE_TYPE_DISK)
        return old;
    take_final_path(file, handle_of(old));
    void *permissions = permissions_of(&file->arena, handle_of(old));
    system_close(old);
    return open_staged(file, permissions);
}

bool system_keep_staged(output_file *file) {
    return !file->is_transient || set_transient(file->descriptor, false);
}

void system_finish_outputs(void (*finish)(output_file *files, size_t count), output_file *files,
                           size_t count) {
    finish(files, count);
}
