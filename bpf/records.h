/* What the BPF programs write to the rings. Each record starts with its kind. */
#pragma once

#include "state.h"

#define PG_WAKER_FRAMES 48
#define PG_STUCK_FRAMES 127
#define PG_PT_REGS_WORDS 21
#define PG_CGROUP_NAME_SIZE 256

enum pg_record_kind {
	PG_RECORD_SAMPLE, /* struct pg_moment */
	PG_RECORD_WAIT,	  /* struct pg_moment */
	PG_RECORD_STUCK,
	PG_RECORD_WAKE,
	PG_RECORD_WINDOW,
};

struct pg_sample {
	__u64 event;
	__u64 period;
	__u64 address;
};

/* The cgroup that throttled a wait. */
struct pg_quota {
	__u64 quota_ns; /* all ones if it has just been lifted */
	__u64 period_ns;
	__u32 names_size;
	__u32 reaches_root;
	char names[3 *
		   PG_CGROUP_NAME_SIZE]; /* its own first, then its parent's...; each terminated */
};

/* In the sample ring, the kernel adds the current task's stacks to it. */
struct pg_moment {
	enum pg_record_kind kind;
	__u32 in_own_interrupt;
	__u64 token;
	__u64 deadline;
	struct pg_task task;
	union {
		struct pg_sample sample;
		struct pg_wait wait;
	};
	struct pg_uprobe_state uprobes;
	struct pg_return returns[PG_MAX_RETURNS]; /* only those in use are sent */
	struct pg_quota quota;			  /* a throttled wait is sent whole, with this */
};

/* The wait of a thread that is still off the CPU as its window ends. */
struct pg_stuck {
	enum pg_record_kind kind;
	__u32 kernel_count;
	__u64 kernel[PG_STUCK_FRAMES];
	__u64 registers[PG_PT_REGS_WORDS];
	struct pg_moment moment;
};

/* Precedes the wait that it ends. */
struct pg_wake {
	enum pg_record_kind kind;
	__u32 kernel_count;
	__u64 token;
	__u64 deadline;
	struct pg_task waker;
	__u64 kernel[PG_WAKER_FRAMES];
};

enum pg_verdict {
	PG_KEEP,
	PG_KEEP_AS_BASELINE,
	PG_DISCARD,
	PG_STILL_OPEN, /* a manual window, which is sure to be kept */
};

struct pg_window_record {
	enum pg_record_kind kind;
	enum pg_verdict verdict;
	__u64 token;
	__u64 successor; /* the oldest other window that admits the same samples, or 0 */
	__u64 successor_from;
	__u64 start;
	__u64 duration_ns;
	__u64 after_ns;
	struct pg_task task;
	__u32 cpu;
	enum pg_scope scope;
	enum pg_end end;
	__u32 lost_samples;
	struct pg_times times;
	__u64 counts[PG_MAX_COUNTS];
};

enum pg_label_kind {
	PG_LABEL_NONE,
	PG_LABEL_SIGNED,
	PG_LABEL_UNSIGNED,
	PG_LABEL_TEXT,
};

struct pg_labelled_window {
	struct pg_window_record record;
	/* These three are filled in only for pg_rare_labels. */
	__u64 hash;
	__u64 duration_ns;
	__u64 judged_ns;
	enum pg_label_kind label_kind;
	__u32 text_size; /* with its terminator; only this much is sent */
	__u64 number;
	char text[PG_LABEL_SIZE + 8];
};

#define PG_RARE_LABEL_HEADER                                                                       \
	(__builtin_offsetof(struct pg_labelled_window, text) -                                     \
	 __builtin_offsetof(struct pg_labelled_window, hash))

/* A process has come into a rule's target. It goes to the tracker's rings, and has no kind. */
struct pg_arrival {
	__u32 rule;
	__u32 pid;
	__u32 parent; /* the member that forked it, or 0 if it came from outside */
};
