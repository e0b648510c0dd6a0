/* The maps and settings of one rule. The loader sets the sizes left open here. */
#pragma once

#include "kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "records.h"

#define WATCH_SIZE 16384
#define MAX_CGROUP_DEPTH 64

const volatile struct pg_config config;
struct pg_shared shared;
/* Entries of pg_windows, counted by their low bits, so that bystanders skip the hash lookup. */
__u32 watched[WATCH_SIZE];

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_MAP(name, kind, key_type, value_type, entries, flags)                               \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_##kind);                                                 \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
		__uint(max_entries, entries);                                                      \
		__uint(map_flags, flags);                                                          \
	} name SEC(".maps")
/* NOLINTEND(bugprone-macro-parentheses) */

struct pg_timer {
	struct bpf_timer timer;
};

/* A buffer for each context that can interrupt another. */
enum scratch {
	SCRATCH_INTERRUPT,
	SCRATCH_FILTER,
	SCRATCH_SWEEP,
	SCRATCH_COUNT,
};

DEFINE_MAP(pg_enabler, ARRAY, __u32, struct pg_enabler, 1, BPF_F_MMAPABLE);
DEFINE_MAP(pg_stats, ARRAY, __u32, struct pg_stats, 1, BPF_F_MMAPABLE);
DEFINE_MAP(pg_cpus, ARRAY, __u32, struct pg_cpu, 1, BPF_F_MMAPABLE);
DEFINE_MAP(pg_histograms, ARRAY, __u32, struct pg_histogram, 1, BPF_F_MMAPABLE);
DEFINE_MAP(pg_slots, ARRAY, __u32, struct pg_slot, PG_MAX_SLOTS, BPF_F_MMAPABLE);
DEFINE_MAP(pg_timers, ARRAY, __u32, struct pg_timer, 1, 0);
DEFINE_MAP(pg_scratch, PERCPU_ARRAY, __u32, struct pg_stuck, SCRATCH_COUNT, 0);
DEFINE_MAP(pg_windows, HASH, __u32, struct pg_thread, 1, 0);
DEFINE_MAP(pg_labels, HASH, __u32, struct pg_labelled_window, 1, 0);
DEFINE_MAP(pg_targets, HASH, __u32, __u32, 1, 0);
DEFINE_MAP(pg_clauses, HASH, __u32, struct pg_clause, PG_MAX_CLAUSES, BPF_F_NO_PREALLOC);
DEFINE_MAP(pg_cgroup, CGROUP_ARRAY, __u32, __u32, 1, 0);

/* Records with stacks. The event at cpu_count + C shares C's ring, and takes no kernel stack. */
DEFINE_MAP(pg_events, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);
/* Records without. */
DEFINE_MAP(pg_notes, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);
/* Writing to one raises an irq_work interrupt here, and takes no lock. Nobody reads them. */
DEFINE_MAP(pg_irq_works, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);
/* The same, but the pacer's thread waits on them. */
DEFINE_MAP(pg_wakeups, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);
/* --count: counter N of CPU C is at N * cpu_count + C. */
DEFINE_MAP(pg_counters, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);

/* Atomic, because an interrupt or a preemption can split any program. */
#define COUNT(cpu, field) __sync_fetch_and_add(&(cpu)->counts.field, 1)

#define LOOKUP(map, number)                                                                        \
	({                                                                                         \
		__u32 key_ = (number);                                                             \
		bpf_map_lookup_elem(&(map), &key_);                                                \
	})

static __always_inline struct pg_cpu *this_cpu(void)
{
	return LOOKUP(pg_cpus, bpf_get_smp_processor_id());
}

static __always_inline __u64 earlier(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

static __always_inline __u64 later(__u64 a, __u64 b)
{
	return a > b ? a : b;
}
