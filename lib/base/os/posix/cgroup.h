/* The share of the processors that Linux's control groups allow this process. */
#ifndef FXQ_BASE_OS_CGROUP_H
#define FXQ_BASE_OS_CGROUP_H

#include <stdint.h>

/* The quota in cores, rounded up; INT64_MAX if there is none. The arguments are the paths of
 * /proc/self/cgroup and /proc/self/mountinfo. */
int64_t cgroup_quota_cores(const char *groups_path, const char *mounts_path);

#endif
