/* Whether a task is held up for memory, and by which cgroup's limit. */
#pragma once

#include "memory.h"
#include "resource/paths.bpf.h"

/* A cgroup that keeps reading back what it had to drop stays within this part of its limit. */
#define NEAR_LIMIT_DIVISOR 16

static __always_inline bool has_memory_cgroups(void)
{
	return bpf_core_field_exists(struct mem_cgroup, memory);
}

/* In reclaim or in compaction. */
static __always_inline bool is_freeing_memory(struct task_struct *task)
{
	return task->reclaim_state ||
	       (bpf_core_field_exists(task->capture_control) && task->capture_control);
}

struct limit_search {
	struct mem_cgroup *at;
	bool or_near;
	bool found;
};

static long match_limit(__u32 depth, struct limit_search *search)
{
	struct mem_cgroup *group = search->at;

	if (!group || !has_memory_cgroups())
		return 1;

	const __u64 usage = BPF_CORE_READ(group, memory.usage.counter);
	const __u64 high = BPF_CORE_READ(group, memory.high);
	const __u64 limit = earlier(high, BPF_CORE_READ(group, memory.max));

	if (usage > (search->or_near ? limit - limit / NEAR_LIMIT_DIVISOR : high)) {
		search->found = true;
		return 1;
	}
	search->at = (struct mem_cgroup *)BPF_CORE_READ(group, css.parent);
	return 0;
}

/* The task's memory cgroup, or one above, that is over memory.high, OR_NEAR a limit; or 0. */
__noinline __u64 pg_limiting_group(__u64 task, bool or_near)
{
	if (!has_memory_cgroups())
		return 0;

	struct css_set *set = BPF_CORE_READ((struct task_struct *)task, cgroups);
	struct limit_search search = {.or_near = or_near};

	bpf_probe_read_kernel(&search.at, sizeof(__u64),
			      (char *)set + bpf_core_field_offset(set->subsys) +
				      bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id) *
					      sizeof(__u64));
	bpf_loop(MAX_CGROUP_DEPTH, match_limit, &search, 0);
	return search.found ? (__u64)search.at : 0;
}

/* GROUP is the memory cgroup to blame, or 0 for the one that the task is reclaiming from. */
__noinline int pg_describe_memory(struct pg_resource *resource, __u64 task, __u64 group)
{
	const __u64 reclaim = (__u64)BPF_CORE_READ((struct task_struct *)task, reclaim_state);

	if (!resource)
		return 0;
	resource->kind = PG_ON_MEMORY;
	resource->naming = PG_UNNAMED;
	if (!has_memory_cgroups())
		return 0;

	struct scan_control *scan = CONTAINER_OF(reclaim, struct scan_control, reclaim_state);

	if (!group && reclaim)
		group = (__u64)BPF_CORE_READ(scan, target_mem_cgroup);
	if (!group)
		return 0;
	resource->naming = PG_BY_PATH;
	return pg_name_cgroup(&resource->path,
			      (__u64)BPF_CORE_READ((struct mem_cgroup *)group, css.cgroup));
}
