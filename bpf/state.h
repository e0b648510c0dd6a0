/* The settings and the state of one rule in the kernel. The loader maps most of it. */
#pragma once

#include "actions.h"
#include "label_slots.h"
#include "pins.h"
#include "requests.h"

#define PG_MAX_SLOTS 4096 /* open windows with a scope wider than a thread */
#define PG_RAW_PROGRAMS 8
#define PG_PID_CELLS 32768
/*
 * The timer needs a softirq to go on. Before 6.5 those wait for ksoftirqd once that has been woken,
 * and a real-time thread can starve it. When the timer is this late, the perf clock takes over.
 */
#define PG_TIMER_STALLED_NS 10000000

enum pg_pacer {
	PG_PACER_IOCTL,
	PG_PACER_TIMER,
	PG_PACER_ALWAYS,
};

enum pg_target {
	PG_TARGET_PIDS,
	PG_TARGET_CGROUP,
	PG_TARGET_ALL,
};

/* What a second open means while a window is open. */
enum pg_nesting {
	PG_NEST_ABANDON,
	PG_NEST_IGNORE,
	PG_NEST_COUNT,
	PG_NEST_USER_FRAME,
	PG_NEST_KERNEL_FRAME,
};

/* Where a --count value comes from. */
enum pg_count_source {
	PG_FROM_COUNTER,
	PG_FROM_CLOCK,
	PG_FROM_SWITCHES,
};

/* What a sample takes of the user's stack. Each has two rows in the array of events. */
enum pg_stack_take {
	PG_TAKE_CHAIN_TOO, /* the kernel's walk of frame pointers, beside any copy */
	PG_TAKE_COPY,
	PG_TAKE_HALF,
	PG_TAKE_QUARTER,
	PG_TAKE_COUNT,
};

static inline __u32 pg_copy_bytes(__u32 stack_bytes, enum pg_stack_take take)
{
	return take <= PG_TAKE_COPY ? stack_bytes : stack_bytes >> (take - PG_TAKE_COPY) & ~7U;
}

static inline __u32 pg_event_row(enum pg_stack_take take, _Bool without_kernel_chain)
{
	return 2 * take + without_kernel_chain;
}

struct pg_raw_trigger {
	__u32 trigger;
	__u32 opens;
};

/* Read-only, so that the verifier drops what a rule does not use. */
struct pg_config {
	enum pg_pacer pacer;
	enum pg_target target;
	enum pg_nesting nesting;
	enum pg_scope scope;
	enum pg_end deadline_end;
	__u32 self_pid;
	__u32 cpu_count;
	__u32 thread_capacity;	/* of pg_windows */
	__u32 request_capacity; /* of pg_requests; 0 unless the windows are requests */
	enum pg_request_filter request_filter;
	__u32 count_count;
	enum pg_count_source count_sources[PG_MAX_COUNTS];
	__u32 baseline;
	__u32 interrupt_events; /* a bit for each event whose samples cost an interrupt */
	__u32 timer_event;
	__u32 stack_bytes;
	__u8 has_timer; /* which stands in for that event's perf clock */
	__u8 in_pid_namespace;
	__u8 may_wake; /* false when a trigger lies on the path of a wake-up or a timer */
	__u8 has_label;
	__u8 auto_threshold; /* slower_than_ns and after_ns are only the start: see threshold.bpf.h
			      */
	__u8 has_key;
	__u8 keys_span_processes;      /* they are the kernel's own, which any task may close */
	__u8 has_own_label;	       /* in place of a request's shape */
	__u8 knows_sockets_by_address; /* the kernel has neither their tracepoints nor fentry */
	__u8 has_conditions;
	__u8 has_patterns; /* in those */
	__u8 follows_pointers;
	__u8 has_variables;	    /* that BPF must find: see variable_homes.h */
	__u8 awaits_programs;	    /* the loader must hear at once of a new one in the target */
	__u8 cgroup_pattern_blocks; /* 0 unless the target is a pattern */
	__u8 counts_strays;
	__u8 user_probes; /* their windows cannot outlive an exec */
	__u8 probes_user_code;
	__u8 follows_calls; /* of user functions, to their returns */
	__u8 has_user_object;
	__u8 threadless; /* no thread works for its windows: following gives their samples and waits
			  */
	__u8 before_epoch_bits; /* 0 without --before */
	__u64 period_ns;	/* of the timer */
	__u64 brief_wait_ns;	/* shorter waits share stacks */
	__u64 slower_than_ns;
	__u64 after_ns;
	__u64 lifetime_ns;    /* --for or --timeout, or 0 */
	__u64 cgroup_root_id; /* where that pattern starts */
	__u64 max_windows;
	__u64 limit_count;
	__u64 limit_ns;
	struct pg_raw_trigger raw[PG_RAW_PROGRAMS];
};

enum pg_budget {
	PG_BUDGET_OK,
	PG_BUDGET_SHED,	     /* new windows go unsampled */
	PG_BUDGET_EXHAUSTED, /* and so does the rest of those that are open */
};

struct pg_sweep {
	__u64 time;
	__u64 next_deadline; /* the answer: the earliest among the windows left open */
	__u32 allowance;     /* how many windows it may end; counts down */
	__u32 end_all;
	enum pg_end end;
	__u32 requests_only;
	__u32 end_manual;
	__u32 open_manual;
	__u32 settle_switches;
	__u32 may_await_sleepers;
	__u32 awaits_sleepers;	  /* the answer: windows are left open until those are described */
	__u32 describes_sleepers; /* and ends nothing; the allowance is of threads */
};

#define PG_LATENESS_BUCKETS 64
#define PG_MAX_STRIDE 32

struct pg_following {
	/* Every context switch reads the first, so these seldom change. */
	__u32 on;
	__u32 stride; /* following has been thinned out by this factor */
	__u64 since;
	__u64 newest_late_at;
	__u64 stride_doubles_at;
	__u32 is_turning;
	__u32 budget_stride; /* no thread is sampled at more than one in so many ticks */
	__u64 untold_from;   /* the loader has missed a record of `on` since then, or 0 */

	__u64 review_at __attribute__((aligned(64))); /* no window becomes late before this */
	__s64 late;
	__u64 needed_until;
	__s64 clock_offset; /* our clock less the scheduler's */
	__u64 clock_read_at;
	__u64 lost_from; /* 0 unless records were lost since the loader last looked */
	__u64 lost_until;

	__u64 buckets[PG_LATENESS_BUCKETS] __attribute__((aligned(64)));
};

/*
 * A perf clock cannot skip ticks. Once the newest late window is this old, the ioctl pacer runs it
 * for followed threads only in bursts, one part in PG_MAX_STRIDE of the time.
 */
#define PG_BURSTS_AFTER_NS 250000000
#define PG_BURST_NS 2000000ULL

static inline _Bool pg_follows_in_bursts(__u64 newest_late_at, __u64 now)
{
	return now > newest_late_at + PG_BURSTS_AFTER_NS;
}

/* When the next one starts; NOW during one. */
static inline __u64 pg_next_burst(__u64 now)
{
	const __u64 phase = now % (PG_MAX_STRIDE * PG_BURST_NS);

	return phase < PG_BURST_NS ? now : now - phase + PG_MAX_STRIDE * PG_BURST_NS;
}

struct pg_shared {
	__u32 armed;
	enum pg_budget budget;
	__u32 namespace_level;
	__u32 slot_count; /* no later slot is in use */
	__u64 pid_namespace;
	__u64 armed_at;
	__u64 seed;
	struct pg_sweep sweep;
	struct pg_threshold threshold;
	/* Until the median is known: the fastest window, and places for others like it. */
	__u64 fastest_ns;
	__s64 early_places;

	/* Written while windows come and go, so kept off the cache line that every probe reads. */
	__u64 pacer_wakes_at __attribute__((aligned(64)));
	__u64 pacer_woken_at;
	__u64 wide_wanted_until;
	__u64 all_clocks_on;
	__u64 entry_count;
	__u64 kept;
	__u64 limit_state; /* a period's number above, its count of windows below */

	struct pg_following following;
};

/* The loader's to set. */
struct pg_tracking {
	__u32 rule;
	__u32 wakes_tracker; /* at each fork and exec in the target */
	__u64 cgroup_id;
};

/* Counted in the kernel, per CPU. */
struct pg_counts {
	__u64 opened;
	__u64 ended;
	__u64 too_fast;
	__u64 over_limit;
	__u64 over_budget;
	__u64 windows_lost;
	__u64 stray_closes;
	__u64 samples;
	__u64 samples_lost;
	__u64 waits_lost;
	__u64 switches_unreported;
	__u64 reads_failed;
	__u64 processes_lost;
	__u64 probe_hits;
	__u64 stepped_hits;
	__u64 commands; /* from a user's programs, each in an interrupt */
	__u64 ticks;
	__u64 followed_switches;
	__u64 followed_records; /* without stacks */
	__u64 followed_stacks;	/* of waits and wakers */
};

struct pg_task {
	__u32 pid;
	__u32 tid;
	char comm[PG_COMM_SIZE];
};

struct pg_wait {
	__u64 start;
	__u64 blocked_ns;
	__u64 runnable_ns;
	__u64 count;
	__u64 throttled_ns; /* a part of runnable_ns */
	__u64 throttled_by; /* with that, the address of the task_group */
	struct pg_task holder;
};

/* Whether the thread on a CPU is sampled for following. */
enum pg_follows {
	PG_FOLLOWS_NOT,
	PG_FOLLOWS_SPARSELY, /* at the stride */
	PG_FOLLOWS_FULLY,
};

/* From when the ioctl pacer is to run a CPU's clock for following, or PG_NEVER. */
static inline __u64 pg_followed_from(enum pg_follows follows, __u64 newest_late_at, __u64 now)
{
	if (follows == PG_FOLLOWS_SPARSELY && pg_follows_in_bursts(newest_late_at, now))
		return pg_next_burst(now);
	return follows ? now : PG_NEVER;
}

struct pg_cpu {
	/* When the thread that is on this CPU is to be sampled; PG_NEVER if it has no window. */
	__u64 want_from;
	__u64 want_until;
	__u64 want_key;	    /* that thread's */
	__u64 wanted_until; /* when the last sampled window left this CPU */
	__u64 wide_from;    /* the same as want_from, for PG_SCOPE_CPU under the timer */
	__u64 clock_since;  /* when the loader enabled this CPU's events, or 0 */
	enum pg_follows follows;
	__u32 has_events;
	__u64 run_queue;   /* the address of the scheduler's, or 0 */
	__u64 alarm_until; /* its pacer watches for windows that become late up to then */
	__u64 alarm_asked_at;
	__u32 alarm_is_unset; /* a window will be late before the timer is due */
	__u32 followed_overflows[PG_MAX_EVENTS];

	__u64 timer_due;       /* or PG_NEVER */
	__u64 timer_owed_from; /* the first due time since its callback last ran, or PG_NEVER */
	__u64 timer_asked_at;
	__u64 timer_lingers_until;
	__u32 timer_fired;
	__u32 irq_work_pending;
	__u32 changing_maps;
	__u64 sequence;

	/* A wait whose stack the next irq_work takes. */
	__u32 has_wait;
	__u32 waiter_key;
	__u32 waiter_works_for;
	struct pg_wait wait;
	/* The last task that had this CPU for long. */
	struct pg_task holder;
	__u32 holder_key;
	__u64 held_from;
	__u64 held_until;

	struct pg_counts counts;
	struct pg_call_counts calls;
	__u64 rejects[PG_MAX_TRIGGERS]; /* hits that did not meet the condition */
	__u64 matches[PG_MAX_TRIGGERS];
} __attribute__((aligned(64)));

struct pg_histogram {
	__u64 buckets[PG_BUCKETS];
	__u64 sum_ns;
	__u64 max_ns;
} __attribute__((aligned(64)));

/* An open window that admits other threads' samples. */
struct pg_slot {
	__u64 token; /* 0: free */
	__u64 from;
	__u64 until;
	enum pg_scope scope;
	__u32 pid;
	__u32 cpu;
	__u8 has_records;
	__u8 lost_samples;
};
