#include "attach/uprobe_multi.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

int uprobe_multi_link(int program, const char *path, const struct uprobe_batch *batch)
{
	const size_t count = batch->uprobes.count;
	auto_free uint64_t *columns = xcalloc(3 * count, sizeof(*columns));
	const struct {
		uint32_t program, target, attach_type, flags;
		uint64_t path, offsets, semaphore_offsets, cookies;
		uint32_t count, uprobe_flags, pid, unused;
	} attr = {
		.program = program,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)columns,
		.semaphore_offsets = (uintptr_t)(columns + count),
		.cookies = (uintptr_t)(columns + 2 * count),
		.count = count,
		.pid = batch->pid,
	};

	for (size_t i = 0; i < count; i++) {
		columns[i] = batch->uprobes.items[i].offset;
		columns[count + i] = batch->uprobes.items[i].semaphore_offset;
		columns[2 * count + i] = batch->uprobes.items[i].cookie;
	}

	const long fd = syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));

	return fd < 0 ? -errno : (int)fd;
}

bool uprobe_multi_works(int program)
{
	struct uprobe uprobe = {0};
	struct uprobe_batch batch = {.uprobes = {&uprobe, 1, 1}};

	if (uprobe_multi_link(program, "/", &batch) != -EBADF)
		return false;
	/* The fix that made a pid match all of its threads also began to refuse negative ones. */
	batch.pid = -1;
	return uprobe_multi_link(program, "/", &batch) == -EINVAL;
}
