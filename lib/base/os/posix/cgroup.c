/* The process is in one group of each hierarchy, and the `cpu` controller is in one hierarchy: of
 * version 1 or 2. A group is a folder under the hierarchy's mount point, though a container may
 * have only a subtree mounted. The quota of each group above the process's own binds it too. */
#include "base/os/posix/cgroup.h"

#include "base/arith.h"
#include "base/context.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct group {
    bool is_version_1;
    char path[PATH_MAX];
} group;

/* In a list with commas. */
static bool lists_cpu(const char *list) {
    for (const char *at = list; *at; at += *at == ',') {
        size_t length = strcspn(at, ",");
        if (length == strlen("cpu") && strncmp(at, "cpu", length) == 0)
            return true;
        at += length;
    }
    return false;
}

/* A line is "ID:CONTROLLERS:PATH", and version 2's has no controllers. */
static bool find_group(const char *groups_path, group *found) {
    FILE *file = fopen(groups_path, "re");
    char line[PATH_MAX];
    while (file && !found->is_version_1 && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (!rest || (*controllers && !lists_cpu(controllers)))
            continue;
        found->is_version_1 = *controllers;
        snprintf(found->path, sizeof found->path, "%s", strsep(&rest, "\n"));
    }
    if (file)
        fclose(file);
    return *found->path;
}

/* The first two numbers in the file, and 0 for any that is missing or is the word "max". */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[PATH_MAX];
    char line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file))
        *line = '\0';
    if (file)
        fclose(file);
    char *rest = NULL;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t own_quota(const char *folder, bool is_version_1) {
    enum { QUOTA, PERIOD };
    int64_t times[3];
    read_numbers(folder, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", &times[QUOTA]);
    if (is_version_1 && times[QUOTA] > 0)
        read_numbers(folder, "cpu.cfs_period_us", &times[PERIOD]);
    return times[QUOTA] > 0 && times[PERIOD] > 0 ? ceil_div(times[QUOTA], times[PERIOD])
                                                 : INT64_MAX;
}

/* In the list of mounts, a space or a backslash in a path is a backslash and three octal digits. */
static const char *unescaped(char *path) {
    char *to = path;
    for (const char *c = path; *c; c++, to++) {
        bool is_escape = *c == '\\' && strspn(c + 1, "01234567") >= 3;
        *to = (char)(is_escape ? (c[1] - '0') * 64 + (c[2] - '0') * 8 + (c[3] - '0') : *c);
        c += is_escape ? 3 : 0;
    }
    *to = '\0';
    return path;
}

/* A line is "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS". */
static int64_t quota_in_mount(char *line, const group *g) {
    enum { ROOT = 3, MOUNT_POINT };
    const char *mark = g->is_version_1 ? " - cgroup " : " - cgroup2 ";
    line[strcspn(line, "\n")] = '\0';
    if (!strstr(line, mark) || (g->is_version_1 && !lists_cpu(strrchr(line, ' ') + 1)))
        return INT64_MAX;
    char *fields[MOUNT_POINT + 1];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line)
        return INT64_MAX;
    const char *root = strcmp(fields[ROOT], "/") == 0 ? "" : unescaped(fields[ROOT]);
    size_t length = strlen(root);
    if (strncmp(g->path, root, length) != 0 || (g->path[length] && g->path[length] != '/'))
        return INT64_MAX;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", unescaped(fields[MOUNT_POINT]), g->path + length);
    char *below_mount = folder + strnlen(fields[MOUNT_POINT], sizeof folder - 1);
    int64_t cores = own_quota(folder, g->is_version_1);
    for (char *slash = NULL; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        cores = min64(cores, own_quota(folder, g->is_version_1));
    }
    return cores;
}

int64_t cgroup_quota_cores(const char *groups_path, const char *mounts_path) {
    group own = {0};
    FILE *mounts = find_group(groups_path, &own) ? fopen(mounts_path, "re") : NULL;
    int64_t cores = INT64_MAX;
    for (char line[PATH_MAX]; mounts && fgets(line, sizeof line, mounts);)
        cores = min64(cores, quota_in_mount(line, &own));
    if (mounts)
        fclose(mounts);
    return cores;
}
