/*
 * Tells the loader what the cgroup of a kept window is called, since it may be gone before the
 * loader could look. The window's record has only the id.
 */
#pragma once

#include "resource/paths.bpf.h"

#define NAMED_CGROUPS 256
/* Programs that interrupt or preempt each other need one each. */
#define NAMING_BUFFERS 4

struct naming_buffer {
	__u64 in_use;
	struct pg_cgroup_record record;
};

DEFINE_MAP(pg_naming, PERCPU_ARRAY, __u32, struct naming_buffer, NAMING_BUFFERS, 0);

/* Each is a cgroup's id, with the period in which it was last named. Cgroups share cells. */
__u64 named_cgroups[NAMED_CGROUPS];

static __always_inline void note_cgroup(struct pg_cgroup *out, struct task_struct *task)
{
	struct cgroup *cgroup = task->cgroups->dfl_cgrp;

	out->address = (__u64)cgroup;
	out->id = cgroup->kn->id;
}

/* Returns the index of a buffer that is now in use and holds the record, or NAMING_BUFFERS. */
__noinline __u32 pg_prepare_cgroup_record(__u64 address, __u64 id)
{
	struct kernfs_node *node = BPF_CORE_READ((struct cgroup *)address, kn);

	for (__u32 index = 0; index < NAMING_BUFFERS; index++) {
		struct naming_buffer *buffer = LOOKUP(pg_naming, index);

		if (!buffer || __sync_lock_test_and_set(&buffer->in_use, 1))
			continue;
		buffer->record.kind = PG_RECORD_CGROUP;
		buffer->record.id = id;
		name_cgroup_node(&buffer->record.path, node);
		/* It may have been freed since the window opened. */
		if (BPF_CORE_READ(node, id) == id)
			return index;
		buffer->in_use = 0;
		break;
	}
	return NAMING_BUFFERS;
}

static __always_inline void send_cgroup_name(void *ctx, const struct pg_cgroup *cgroup)
{
	const __u64 stamp = cgroup->id << 24 ^ bpf_ktime_get_ns() / PG_CGROUP_NAMING_NS;
	__u64 *cell = &named_cgroups[cgroup->id * 0x9e3779b97f4a7c15ULL >> 56];

	if (!cgroup->id || *cell == stamp)
		return;

	struct naming_buffer *buffer =
		LOOKUP(pg_naming, pg_prepare_cgroup_record(cgroup->address, cgroup->id));

	if (!buffer)
		return;
	if (!bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, &buffer->record,
				   sizeof(buffer->record)))
		*cell = stamp;
	buffer->in_use = 0;
}
