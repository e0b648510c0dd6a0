/* The table of windows and threads: its keys, its entries, and how an entry changes hands. */
#pragma once

#include "maps.bpf.h"

#define WATCH_SIZE 16384

/* What a window is a window of. It is the top of its key, and the rest tells which one. */
enum key_kind {
	KEY_THREAD,	   /* by its id, so that the key is that id */
	KEY_REQUEST = 1,   /* by its index in pg_requests */
	KEY_VALUE = 3,	   /* by a part of the hash of its --key */
	KEY_IDLE_TASK = 4, /* by its CPU, since they all have the id 0 */
	KEY_PARKED_CALL,   /* by a hash of its process and frame */
	KEY_SWITCH,	   /* by its index in pg_switches_v1 */
	KEY_MANUAL,
};

#define KEY_ID_BITS 29
#define KEY_ID_MASK ((1U << KEY_ID_BITS) - 1)
#define NO_WINDOW 0

enum pg_phase {
	PG_IDLE,
	PG_OPENED,
	PG_CLAIMED, /* by one program, which is opening, ending or moving it */
};

struct pg_wait_tally {
	__u32 reported;
	/* Brief ones since the last that was reported. */
	__u32 brief_count;
	__u64 brief_blocked_ns;
	__u64 brief_runnable_ns;
};

struct pg_window {
	/* As in struct pg_pinned_window. */
	__u32 open; /* an enum pg_phase */
	__u32 pid;
	__u32 tid;
	__u32 cpu;
	__u64 start_ns;
	char comm[PG_COMM_SIZE];

	__u32 key;
	enum pg_scope scope;
	__u64 token; /* names it in every record; a key outlives its windows */
	__u64 sample_from;
	__u64 sampling_began; /* sample_from as it was at the open */
	__u64 deadline;
	__u64 ticket;	   /* held while it needs following, once it is late */
	__u32 depth;	   /* opens that await their close */
	__u32 owed_closes; /* the same, of windows that ended without it */
	__u32 slot;
	__u8 exempt;   /* from the rule's thresholds, limits and budget: it is sure to be kept */
	__u8 in_doubt; /* it may have outlasted what it stands for */
	__u8 baseline;
	__u8 shed;
	__u8 has_records;
	__u8 lost_samples;
	__u8 picked;	  /* as a typical one, of a kind that is always slow */
	__u8 holds_label; /* in pg_labels */
	__u32 label;	  /* its slot, or 0 */
	__u64 label_hash;
	__u64 excused_ns; /* spent waiting for its client, which does not make it slow */

	struct pg_cgroup cgroup; /* of the task that it is listed under */

	__u64 goroutine; /* the address of the one that serves it, or 0 */
	__u32 watch;	 /* on that, from pg_watch_goroutine(); or 0 */

	__u32 last_cpu; /* where it was last worked for */
	__u64 since;	/* time up to this is in `times` */
	struct pg_times times;
	struct pg_wait_tally waits;
	__u64 counts[PG_MAX_COUNTS];
};

#define IS_AS_PINNED(field)                                                                        \
	(__builtin_offsetof(struct pg_window, field) ==                                            \
	 __builtin_offsetof(struct pg_pinned_window, field))
_Static_assert(IS_AS_PINNED(open) && IS_AS_PINNED(pid) && IS_AS_PINNED(tid) && IS_AS_PINNED(cpu) &&
		       IS_AS_PINNED(start_ns) && IS_AS_PINNED(comm),
	       "a public layout");

enum pg_place {
	PG_ON_CPU,
	PG_PREEMPTED,
	PG_ASLEEP,
};

/* Follows a thread that is off the CPU, for the time that a cgroup's quota keeps it there. */
struct pg_throttling {
	__u64 group;	    /* the address of its group's sched_entity on its CPU, or 0 */
	__u64 reading;	    /* of the time for which that has been throttled */
	__u64 clock_offset; /* our clock less the scheduler's */
	__u64 ns;
	__u64 by; /* the address of the task_group that was out of quota */
	_Bool from_the_start;
};

/* But for `works_for`, it is kept up only while the thread works for an open window. */
struct pg_thread {
	__u32 works_for; /* a window's key, or NO_WINDOW; changed under that window's claim */
	enum pg_place place;
	__u64 woken_at;	 /* 0 if not since it came on a CPU. It can be just before it leaves. */
	__u64 run_delay; /* the scheduler's, as it left */
	struct pg_throttling throttling;
	__u64 counted_until; /* what came before is in the window's counts */
	__u64 count_bases[PG_MAX_COUNTS];
	__u32 is_gone;
	__u8 counting;
	__u8 wake_noted;
};

struct pg_keyed {
	__u64 hash; /* of its value and its process */
	struct pg_task opener;
	_Bool is_closed_in_target;
	/* Of a Go function's call. */
	__u64 depth;
	__u64 return_address;
};

/* All that lies under one key. A thread and its own window are thus found by one lookup. */
struct pg_entry {
	struct pg_window window;
	union {
		struct pg_call call; /* what a func: or kernel: window stands for */
		struct pg_keyed keyed;
	};
	struct pg_thread thread; /* if the key is a thread's */
};

DEFINE_MAP(pg_windows, HASH, __u32, struct pg_entry, 1, 0);
/* The text of labels, under the same keys. It is large, so only windows that need it have it. */
DEFINE_MAP(pg_labels, HASH, __u32, struct pg_labelled_window, 1, 0);

/* The entries, counted by the low bits of their keys, so that bystanders skip the hash lookup. */
__u32 watched[WATCH_SIZE];

static const struct pg_entry blank_entry;

static __always_inline __u32 make_key(enum key_kind kind, __u32 id)
{
	return (__u32)kind << KEY_ID_BITS | id;
}

static __always_inline enum key_kind kind_of(__u32 key)
{
	return key >> KEY_ID_BITS;
}

/* TASK is on this CPU, or about to be. */
static __always_inline __u32 key_of(struct task_struct *task)
{
	const __u32 tid = task->pid;

	return tid ? tid : make_key(KEY_IDLE_TASK, bpf_get_smp_processor_id());
}

static __always_inline bool is_watched(__u32 key)
{
	return watched[key % WATCH_SIZE];
}

static __always_inline struct pg_entry *entry_find(__u32 key)
{
	return is_watched(key) ? LOOKUP(pg_windows, key) : NULL;
}

static __always_inline struct pg_entry *entry_of(struct pg_window *window)
{
	return (struct pg_entry *)window;
}

static __always_inline bool is_open(const struct pg_window *window)
{
	return window->open == PG_OPENED;
}

/* The sweep, interrupts and other threads all race for a window. Only one gets it. */
static __always_inline bool claim(struct pg_window *window, enum pg_phase from)
{
	return __sync_val_compare_and_swap(&window->open, from, PG_CLAIMED) == from;
}

static __always_inline void publish(struct pg_window *window, enum pg_phase phase)
{
	barrier();
	*(volatile __u32 *)&window->open = phase;
}

/* The sweep may have evicted ENTRY since it was found, and its memory may be another's by now. */
static __always_inline bool claim_idle(struct pg_entry *entry, __u32 key)
{
	if (!entry || !claim(&entry->window, PG_IDLE))
		return false;
	if (entry->window.key == key)
		return true;
	publish(&entry->window, PG_IDLE);
	return false;
}

/* A trigger on a lock can fire inside a map's own lock, and must not take it again. */
static __always_inline bool begin_map_change(struct pg_cpu *cpu)
{
	return config.may_wake || !__sync_lock_test_and_set(&cpu->changing_maps, 1);
}

static __always_inline void end_map_change(struct pg_cpu *cpu)
{
	if (!config.may_wake)
		cpu->changing_maps = 0;
}

static __noinline struct pg_entry *entry_create(struct pg_cpu *cpu, __u32 key)
{
	if (!begin_map_change(cpu))
		return NULL;
	if (!bpf_map_update_elem(&pg_windows, &key, &blank_entry, BPF_NOEXIST)) {
		__sync_fetch_and_add(&watched[key % WATCH_SIZE], 1);
		__sync_fetch_and_add(&shared.entry_count, 1);
	}
	end_map_change(cpu);

	struct pg_entry *entry = bpf_map_lookup_elem(&pg_windows, &key);

	if (entry)
		entry->window.key = key;
	return entry;
}

/* Returns false if that must wait. */
static __noinline bool entry_delete(struct pg_cpu *cpu, __u32 key)
{
	if (!begin_map_change(cpu))
		return false;
	if (config.has_label && bpf_map_lookup_elem(&pg_labels, &key))
		bpf_map_delete_elem(&pg_labels, &key);
	if (!bpf_map_delete_elem(&pg_windows, &key)) {
		__sync_fetch_and_add(&watched[key % WATCH_SIZE], -1);
		__sync_fetch_and_add(&shared.entry_count, -1);
	}
	end_map_change(cpu);
	return true;
}
