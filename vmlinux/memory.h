/* The kernel's memory cgroups, and reclaim. */
#pragma once

#include "kernel.h"

enum cgroup_subsys_id {
	memory_cgrp_id,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	__s64 counter;
} atomic_long_t;

struct page_counter {
	atomic_long_t usage;
	unsigned long high;
	unsigned long max;
};

struct mem_cgroup {
	struct cgroup_subsys_state css;
	struct page_counter memory;
};

struct reclaim_state {
};

struct scan_control {
	struct mem_cgroup *target_mem_cgroup;
	struct reclaim_state reclaim_state;
};

#pragma clang attribute pop
