/* The processor quota, on copies of what the kernel shows under each layout of control groups. */
#include "support/support.h"

#include "base/os/posix/cgroup.h"

#include <sys/stat.h>

#define VERSION_2 "30 22 0:26 / fs rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define VERSION_1(root)                                      \
    "36 27 0:32 " root " set rw - cgroup cgroup rw,cpuset\n" \
    "37 27 0:33 " root " fs rw master:9 - cgroup cgroup rw,cpu,cpuacct\n"

static const struct {
    const char *groups, *mounts;
    int64_t cores;
    const char *files[4][2];
} layouts[] = {
    /* A container with a namespace of its own. */
    {"0::/\n", VERSION_2, 2, {{"fs/cpu.max", "150000 100000\n"}}},
    {"0::/\n", VERSION_2, INT64_MAX, {{"fs/cpu.max", "max 100000\n"}}},
    /* A service in a slice, either of which may have the quota. */
    {"0::/a/b\n",
     VERSION_2,
     3,
     {{"fs/a/cpu.max", "300000 100000\n"}, {"fs/a/b/cpu.max", "max 100000\n"}}},
    {"0::/a/b\n",
     VERSION_2,
     1,
     {{"fs/a/cpu.max", "300000 100000\n"}, {"fs/a/b/cpu.max", "5000 10000\n"}}},
    {"0::/a\n", VERSION_2, INT64_MAX, {{"fs/a/b/cpu.max", "100000 100000\n"}}},
    /* Version 1 beside an idle version 2. */
    {"3:cpuset:/\n2:cpu,cpuacct:/a/b\n0::/\n",
     VERSION_2 VERSION_1("/"),
     4,
     {{"fs/a/b/cpu.cfs_quota_us", "-1\n"},
      {"fs/a/cpu.cfs_quota_us", "200000\n"},
      {"fs/a/cpu.cfs_period_us", "50000\n"}}},
    /* A container that sees the host's path, but has only its own subtree mounted. */
    {"2:cpu,cpuacct:/docker/x\\y z/a\n",
     VERSION_1("/docker/x\\134y\\040z"),
     5,
     {{"fs/a/cpu.cfs_quota_us", "500000\n"}, {"fs/a/cpu.cfs_period_us", "100000\n"}}},
    {"2:cpu,cpuacct:/docker/xy\n",
     VERSION_1("/docker/x"),
     INT64_MAX,
     {{"fs/cpu.cfs_quota_us", "500000\n"}, {"fs/cpu.cfs_period_us", "100000\n"}}},
    {"", "", INT64_MAX},
};

static void write_text(const char *path, const char *content) {
    write_file(path, content, strlen(content));
}

START_TEST(the_least_quota_above_the_process_counts) {
    ck_assert(mkdir("fs", 0700) == 0 && mkdir("fs/a", 0700) == 0 && mkdir("fs/a/b", 0700) == 0);
    write_text("groups", layouts[_i].groups);
    write_text("mounts", layouts[_i].mounts);
    for (int i = 0; layouts[_i].files[i][0]; i++)
        write_text(layouts[_i].files[i][0], layouts[_i].files[i][1]);
    ck_assert_int_eq(cgroup_quota_cores("groups", "mounts"), layouts[_i].cores);
    ck_assert_int_eq(cgroup_quota_cores("groups", "none"), INT64_MAX);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_least_quota_above_the_process_counts, 0, COUNT_OF(layouts));
}
