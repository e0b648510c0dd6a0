#include "perf/open.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

#include "os/limits.h"
#include "base/memory.h"

int perf_open(struct perf_event_attr attr, struct perf_site site, const char *what,
	      struct error *error)
{
	const bool in_cgroup = site.cgroup_fd >= 0;

	attr.size = sizeof(attr);
	attr.use_clockid = 1;
	attr.clockid = CLOCK_MONOTONIC;

	const long fd = syscall(SYS_perf_event_open, &attr, in_cgroup ? site.cgroup_fd : site.pid,
				site.cpu, site.group_fd,
				PERF_FLAG_FD_CLOEXEC | (in_cgroup ? PERF_FLAG_PID_CGROUP : 0));

	if (fd >= 0)
		return (int)fd;
	if (in_cgroup && errno == ENOENT && attr.type == PERF_TYPE_SOFTWARE)
		return error_set(error, -EINVAL,
				 "cannot open %s for the cgroup: it is gone, or the perf_event "
				 "controller is bound to cgroup v1; use -p for its processes",
				 what);
	return error_with_remedy(error, -errno, "cannot open %s", what);
}
