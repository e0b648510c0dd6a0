/*
 * Where the current process has the rule's variables. That is found as a hit begins, because the
 * calls that read a value are as deep as the verifier allows.
 */
#pragma once

#include "fs.h"
#include "table.bpf.h"
#include "variable_homes.h"

#define LOCATING_THREADS 4096
#define MAX_LIBRARIES 1024
/* Where the dynamic linker's struct r_debug has the first of these. */
#define FIRST_LINK_OFFSET 8

/* The public part of its struct link_map. */
struct linked_file {
	__u64 bias;
	__u64 name;
	__u64 dynamic;
	__u64 next;
};

struct whereabouts {
	__u64 address; /* or 0 */
	/* For a library, what tells that it is still there. */
	__u64 link;
	__u64 bias;
	__u64 dynamic;
};

struct locations {
	__u64 execution; /* which thread, and which of its programs */
	struct whereabouts of[PG_MAX_VARIABLES];
};

DEFINE_MAP(pg_homes, HASH, __u64, struct pg_home, PG_MAX_HOMES, BPF_F_NO_PREALLOC);
DEFINE_MAP(pg_locations, LRU_HASH, __u32, struct locations, LOCATING_THREADS, 0);

__u32 variable_count; /* the loader's to set */

static const struct locations no_locations;

struct inode___before_6_7 {
	struct timespec64 i_mtime;
} __attribute__((preserve_access_index));

struct inode___before_6_11 {
	struct timespec64 __i_mtime; /* NOLINT(bugprone-reserved-identifier) */
} __attribute__((preserve_access_index));

static __always_inline __u64 home_key(__u32 variable, struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	struct inode___before_6_7 *oldest = (void *)inode;
	struct inode___before_6_11 *old = (void *)inode;
	const __u64 size = BPF_CORE_READ(inode, i_size);

	if (bpf_core_field_exists(oldest->i_mtime))
		return pg_home_key(variable, size, BPF_CORE_READ(oldest, i_mtime.tv_sec),
				   BPF_CORE_READ(oldest, i_mtime.tv_nsec));
	if (bpf_core_field_exists(old->__i_mtime))
		return pg_home_key(variable, size, BPF_CORE_READ(old, __i_mtime.tv_sec),
				   BPF_CORE_READ(old, __i_mtime.tv_nsec));
	return pg_home_key(variable, size, BPF_CORE_READ(inode, i_mtime_sec),
			   BPF_CORE_READ(inode, i_mtime_nsec));
}

struct library_search {
	struct whereabouts *location;
	__u64 link;
	__u64 key;
	__u32 variable;
};

static long identify_library(struct task_struct *task, struct vm_area_struct *area,
			     struct library_search *search)
{
	search->key = home_key(search->variable, BPF_CORE_READ(area, vm_file));
	return 0;
}

static long try_library(__u32 index, struct library_search *search)
{
	struct linked_file library;

	if (bpf_probe_read_user(&library, sizeof(library), (void *)search->link) ||
	    bpf_find_vma(bpf_get_current_task_btf(), library.dynamic, identify_library, search, 0))
		return 1;

	const struct pg_home *home = bpf_map_lookup_elem(&pg_homes, &search->key);

	if (home && home->kind == PG_HOME_LIBRARY) {
		*search->location = (struct whereabouts){library.bias + home->offset, search->link,
							 library.bias, library.dynamic};
		return 1;
	}
	search->link = library.next;
	return 0;
}

static __always_inline bool is_still_linked(const struct whereabouts *location)
{
	struct linked_file library;

	return location->address &&
	       !bpf_probe_read_user(&library, sizeof(library), (void *)location->link) &&
	       library.bias == location->bias && library.dynamic == location->dynamic;
}

__noinline int pg_locate_variable(__u32 variable, struct whereabouts *location)
{
	if (!config.has_variables || !location)
		return 0;

	struct mm_struct *memory = bpf_get_current_task_btf()->mm;
	struct library_search search = {.location = location,
					.key = home_key(variable, BPF_CORE_READ(memory, exe_file)),
					.variable = variable};
	const struct pg_home *home = bpf_map_lookup_elem(&pg_homes, &search.key);

	if (!home || home->kind == PG_HOME_LIBRARY) {
		location->address = 0;
		return 0;
	}

	const __u64 address = BPF_CORE_READ(memory, start_code) + home->offset;

	if (home->kind == PG_HOME_PROGRAM) {
		location->address = address;
	} else if (!is_still_linked(location)) {
		location->address = 0;
		bpf_probe_read_user(&search.link, sizeof(search.link), (void *)address);
		bpf_probe_read_user(&search.link, sizeof(search.link),
				    (void *)(search.link + FIRST_LINK_OFFSET));
		bpf_loop(MAX_LIBRARIES, try_library, &search, 0);
	}
	return 0;
}

static __always_inline struct locations *own_locations(void)
{
	return config.has_variables ? LOOKUP(pg_locations, bpf_get_current_pid_tgid()) : NULL;
}

__noinline int pg_locate_variables(void)
{
	if (!config.has_variables)
		return 0;

	const struct task_struct *task = bpf_get_current_task_btf();
	const __u64 execution = task->start_time + task->self_exec_id;
	const __u32 tid = task->pid;
	struct locations *locations = own_locations();
	struct pg_cpu *cpu = this_cpu();

	if (!locations && cpu && begin_map_change(cpu)) {
		bpf_map_update_elem(&pg_locations, &tid, &no_locations, BPF_NOEXIST);
		end_map_change(cpu);
		locations = own_locations();
	}
	if (!locations)
		return 0;
	for (__u32 i = 0; i < PG_MAX_VARIABLES && i < variable_count; i++) {
		if (locations->execution != execution)
			locations->of[i].address = 0;
		pg_locate_variable(i, &locations->of[i]);
	}
	locations->execution = execution;
	return 0;
}

/* The current thread is in the target. */
static __always_inline void locate_variables(void)
{
	if (config.has_variables)
		pg_locate_variables();
}

/* 0 if it was not found. */
static __always_inline __u64 variable_address(__u32 variable)
{
	const struct locations *locations = own_locations();

	return locations ? locations->of[variable % PG_MAX_VARIABLES].address : 0;
}
