#include "cli/check_machine.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>

#include "os/bpffs.h"
#include "os/cgroup.h"
#include "os/limits.h"
#include "base/memory.h"
#include "gate/costs.h"
#include "attach/features.h"
#include "attach/libbpf_log.h"
#include "perf/open.h"

/* CGROUP is a descriptor, or -1. */
static int try_event(int cgroup, struct error *error)
{
	const struct perf_event_attr dummy = {
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = 1};
	auto_close int event =
		perf_open(dummy, perf_on_cpu(sched_getcpu(), cgroup), "a perf event", error);

	return event < 0 ? event : 0;
}

int try_btf(struct error *error)
{
	libbpf_log_begin();

	struct btf *types = btf__load_vmlinux_btf();

	if (!types)
		return error_set(error, -ENOENT,
				 "cannot read /sys/kernel/btf/vmlinux; mount /sys, or boot "
				 "a kernel that was built with CONFIG_DEBUG_INFO_BTF");
	btf__free(types);
	return 0;
}

int try_privileges(struct error *error)
{
	const int status = require_tracing_privileges(error);

	if (status)
		return status;

	auto_close int program = load_empty_program(BPF_PROG_TYPE_KPROBE, false);

	if (program < 0)
		return error_with_remedy(error, program,
					 "cannot load a BPF program, as in an unprivileged "
					 "container or under lockdown");
	return try_event(-1, error);
}

int try_cgroups(struct error *error)
{
	auto_free char *root = NULL;
	const int status = cgroup_folder("/", &root, error);

	if (status)
		return status;

	auto_close int cgroup = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (cgroup < 0)
		return error_with_remedy(error, -errno, "cannot open %s", root);
	return try_event(cgroup, error);
}

int try_bpffs(struct error *error)
{
	const int status = bpffs_check(BPFFS_DEFAULT, error);

	if (!status && eaccess(BPFFS_DEFAULT, W_OK))
		return error_with_remedy(error, -errno, "cannot write to " BPFFS_DEFAULT);
	return status;
}
