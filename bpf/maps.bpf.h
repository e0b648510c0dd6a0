/* The settings, and the maps that several parts use. The loader sets the sizes left at 1. */
#pragma once

#include "machine.bpf.h"
#include "pattern.h"
#include "records.h"

#define MAX_CGROUP_DEPTH 64

const volatile struct pg_config config;
struct pg_shared shared;

/* SEC() is for programs alone: see pg.bpf.c. */
#define MAP_SECTION __attribute__((section(".maps"), used))

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_MAP(name, kind, key_type, value_type, entries, flags)                               \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_##kind);                                                 \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
		__uint(max_entries, entries);                                                      \
		__uint(map_flags, flags);                                                          \
	} name MAP_SECTION
/* NOLINTEND(bugprone-macro-parentheses) */

/* A buffer for each context that can interrupt another. */
enum scratch {
	SCRATCH_INTERRUPT,
	SCRATCH_FILTER,
	SCRATCH_SWEEP,
	SCRATCH_WAIT, /* from a switch to the irq_work that follows it */
	SCRATCH_WAKE,
	SCRATCH_COUNT,
};

DEFINE_MAP(pg_enabler, ARRAY, __u32, struct pg_enabler, 1, BPF_F_MMAPABLE);
DEFINE_MAP(pg_stats, ARRAY, __u32, struct pg_stats, 1, BPF_F_MMAPABLE);
DEFINE_MAP(pg_cpus, ARRAY, __u32, struct pg_cpu, 1, BPF_F_MMAPABLE);
DEFINE_MAP(pg_scratch, PERCPU_ARRAY, __u32, struct pg_stuck, SCRATCH_COUNT, 0);
DEFINE_MAP(pg_patterns, HASH, __u64, struct pg_pattern, PG_MAX_PATTERNS, BPF_F_NO_PREALLOC);

/* Records with stacks. Each pg_event_row() has an event for each CPU, on that CPU's one ring. */
DEFINE_MAP(pg_events, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);
/* Records without. */
DEFINE_MAP(pg_notes, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);

/* Atomic, because an interrupt or a preemption can split any program. */
#define COUNT(cpu, field) __sync_fetch_and_add(&(cpu)->counts.field, 1)

#define LOOKUP(map, number)                                                                        \
	({                                                                                         \
		__u32 key_ = (number);                                                             \
		bpf_map_lookup_elem(&(map), &key_);                                                \
	})

/* For `a || b`, of which a later clang makes an OR of the pointers. Linux 6.1 refuses that. */
static __always_inline bool is_set(const void *pointer)
{
	int result = pointer != NULL;

	barrier_var(result);
	return result;
}

/* In C, the compiler may compare one copy of SIZE and use another, which is then unbounded. */
static __always_inline __u64 clamp_size(__u64 size, __u64 limit)
{
	asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(size) : "r"(limit));
	return size;
}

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

/* The verifier lets a global function take a number, but not a pointer of just any type. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}
