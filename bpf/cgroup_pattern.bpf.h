/*
 * The cgroups that the target's pattern matches, and those below them. A new one is judged as it is
 * made, so before it has a process. The loader adds those that were there already.
 */
#pragma once

#include "maps.bpf.h"
#include "pattern.h"

/* The tracepoint cuts a longer path. */
#define TRACED_PATH_SIZE 1024

DEFINE_MAP(pg_cgroups, HASH, __u64, __u32, PG_MAX_CGROUPS, BPF_F_NO_PREALLOC);

/* The kernel makes one cgroup at a time. */
static struct {
	__u64 path;
	__u64 states[PG_MAX_PATTERN_BLOCKS];
	__s32 slashes_to_skip;
	__u32 has_matched;
} path_match;

static __always_inline bool is_matched_cgroup(__u64 id)
{
	return bpf_map_lookup_elem(&pg_cgroups, &id);
}

static long match_path_byte(__u32 index, void *unused)
{
	__u64 carry = 0;
	__u64 alive = 0;
	__u64 ended = 0;
	__u8 byte = 0;

	bpf_probe_read_kernel(&byte, sizeof(byte), (void *)(path_match.path + index));
	path_match.slashes_to_skip -= byte == '/';
	if (path_match.slashes_to_skip >= 0)
		return !byte;
	for (__u64 i = 0; i < PG_MAX_PATTERN_BLOCKS && i < config.cgroup_pattern_blocks; i++) {
		const struct pg_pattern *block = bpf_map_lookup_elem(&pg_patterns, &(__u64){i});

		if (!block)
			return 1;
		ended |= path_match.states[i] & block->ends;
		path_match.states[i] = pg_path_step(block, path_match.states[i], byte, &carry);
		alive |= path_match.states[i];
	}
	path_match.has_matched = ended && (!byte || byte == '/');
	return path_match.has_matched || !alive || !byte;
}

/* The pattern starts at the root of the loader's mount. Returns its level, if it is above. */
static __always_inline int level_of_root(struct cgroup *cgroup)
{
	struct cgroup_subsys_state *state = BPF_CORE_READ(cgroup, self.parent);

	for (int depth = 0; state && depth < MAX_CGROUP_DEPTH; depth++) {
		if (BPF_CORE_READ(state, cgroup, kn, id) == config.cgroup_root_id)
			return BPF_CORE_READ(state, cgroup, level);
		state = BPF_CORE_READ(state, parent);
	}
	return -1;
}

static __always_inline bool path_matches(struct cgroup *cgroup, const char *path)
{
	path_match.path = address_of(path);
	path_match.slashes_to_skip = level_of_root(cgroup);
	path_match.has_matched = false;
	if (path_match.slashes_to_skip < 0)
		return false;
	for (__u64 i = 0; i < PG_MAX_PATTERN_BLOCKS && i < config.cgroup_pattern_blocks; i++) {
		const struct pg_pattern *block = bpf_map_lookup_elem(&pg_patterns, &(__u64){i});

		path_match.states[i] = block ? block->starts : 0;
	}
	bpf_loop(TRACED_PATH_SIZE - 1, match_path_byte, NULL, 0);
	return path_match.has_matched;
}

/* Each hierarchy of version 1 has ids of its own. */
static __always_inline bool is_of_version_2(const struct cgroup *cgroup)
{
	return !cgroup->root->hierarchy_id;
}

SEC("tp_btf/cgroup_mkdir")
int pg_cgroup_made(__u64 *ctx)
{
	struct cgroup *cgroup = (struct cgroup *)ctx[0];
	const __u64 id = cgroup->kn->id;
	struct pg_cpu *cpu = this_cpu();

	if (is_of_version_2(cgroup) &&
	    (is_matched_cgroup(cgroup->self.parent->cgroup->kn->id) ||
	     path_matches(cgroup, (const char *)ctx[1])) &&
	    bpf_map_update_elem(&pg_cgroups, &id, &(__u32){0}, BPF_ANY) && cpu)
		COUNT(cpu, processes_lost);
	return 0;
}

SEC("tp_btf/cgroup_rmdir")
int pg_cgroup_gone(__u64 *ctx)
{
	const struct cgroup *cgroup = (struct cgroup *)ctx[0];
	const __u64 id = cgroup->kn->id;

	if (is_of_version_2(cgroup))
		bpf_map_delete_elem(&pg_cgroups, &id);
	return 0;
}
