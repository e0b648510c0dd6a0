/* What the BPF programs write to the rings. Each record starts with its kind. */
#pragma once

#include "constants.h"
#include "state.h"

#define PG_WAKER_FRAMES 48
#define PG_STUCK_FRAMES 127
#define PG_NAME_SIZE 256
#define PG_UNIX_PATH_SIZE 108

enum pg_record_kind {
	PG_RECORD_SAMPLE, /* struct pg_moment */
	PG_RECORD_WAIT,	  /* struct pg_moment */
	PG_RECORD_STUCK,
	PG_RECORD_WAKE,
	PG_RECORD_WINDOW,
	PG_RECORD_REQUEST,
	PG_RECORD_DESCRIBED,   /* struct pg_description, and then a struct pg_moment */
	PG_RECORD_THREAD_WAIT, /* struct pg_description, up to the end of its resource's name */
	PG_RECORD_UNSENT,
	PG_RECORD_MARK,
	PG_RECORD_FOLLOWING,
	PG_RECORD_KEYED,
	PG_RECORD_BEFORE, /* struct pg_moment */
	PG_RECORD_CGROUP,
	PG_RECORD_READYING,
};

struct pg_sample {
	__u64 event;
	__u64 period;
	__u64 address;
};

struct pg_path {
	__u32 names_size;
	__u32 reaches_root;
	char names[3 * PG_NAME_SIZE]; /* its own first, then its parent's...; each terminated */
};

/* One comes before the first of a cgroup's kept windows in each such period. */
#define PG_CGROUP_NAMING_NS (1ULL << 30)

struct pg_cgroup_record {
	enum pg_record_kind kind;
	__u32 unused;
	__u64 id;
	struct pg_path path;
};

/* The cgroup that throttled a wait. */
struct pg_quota {
	__u64 quota_ns; /* all ones if it has just been lifted */
	__u64 period_ns;
	struct pg_path cgroup;
};

/* A connected socket's peer, or else where it was accepted or listens. */
struct pg_address {
	enum pg_resource_kind kind;
	__u16 family; /* 0 if it has no address */
	union {
		__u16 port;
		__u16 path_size;
	};
	union {
		__u8 ip[16]; /* all zero for any */
		char path[PG_UNIX_PATH_SIZE];
	};
};

enum pg_naming {
	PG_UNNAMED,
	PG_BY_PATH,
	PG_BY_ADDRESS,
};

struct pg_resource {
	enum pg_resource_kind kind;
	__u8 naming; /* an enum pg_naming */
	__u8 timed_out;
	__u8 signalled;
	__u64 futex;
	union {
		struct pg_path path;
		struct pg_address address;
	};
};

/* A followed thread's waits since `from` that had no record. */
struct pg_unsent {
	__u64 from;
	__u64 blocked_ns;
	__u64 runnable_ns;
	__u32 count;
	__u32 alike;
};

/* What a wait, or a sample in reclaim, was on. The rest is there only if the wait is `followed`. */
struct pg_description {
	enum pg_record_kind kind;
	__u8 followed;
	__u8 by_interrupt;
	__u8 waker_in_target;
	__u8 holder_in_target;
	__u8 unfinished;
	__u8 partial;
	struct pg_task task;
	__u32 site;
	struct pg_wait wait;
	struct pg_unsent unsent;
	struct pg_task waker;
	__u64 waker_ran_from;
	struct pg_resource resource;
};

struct pg_unsent_record {
	enum pg_record_kind kind;
	struct pg_task task;
	__u32 unused;
	__u64 until;
	struct pg_unsent unsent;
};

struct pg_mark {
	enum pg_record_kind kind;
	enum pg_mark_kind mark;
	__u64 time;
	__u64 token;
	__u64 arrived;
	__u64 asked_at;
	__u32 asked_by;
	__u32 goroutine;
	struct pg_task task;
	struct pg_address address;
};

/* The goroutine of `task` had readied another by then. */
struct pg_readying {
	enum pg_record_kind kind;
	__u32 readier;
	__u32 readied;
	__u32 unused;
	__u64 time;
	struct pg_task task;
};

struct pg_following_record {
	enum pg_record_kind kind;
	__u32 unused;
	__u64 from;
	__u64 until;
};

/* In the sample ring, the kernel adds the current task's stacks to it. */
struct pg_moment {
	enum pg_record_kind kind;
	__u16 in_own_interrupt;
	__u16 followed; /* of a sample */
	__u64 token;	/* 0 if it is only for following */
	__u64 deadline;
	struct pg_task task;
	union {
		struct pg_sample sample;
		struct pg_wait wait;
	};
	__u64 thread_pointer;
	__u32 runtime_size; /* of the runtime's copy, which follows what is sent of this */
	__u32 goroutine;
	struct pg_uprobe_state uprobes;
	struct pg_return returns[PG_MAX_RETURNS]; /* only those in use are sent */
	struct pg_quota quota;			  /* a throttled wait is sent whole, with this */
};

/* The wait of a thread that is still off the CPU as a window ends. */
struct pg_stuck {
	enum pg_record_kind kind;
	__u32 kernel_count;
	__u64 kernel[PG_STUCK_FRAMES];
	__u64 registers[PT_REGS_WORDS];
	__u64 switches;
	struct pg_description description;
	struct pg_moment moment;
};

/* Precedes the wait that it ends. */
struct pg_wake {
	enum pg_record_kind kind;
	__u32 kernel_count;
	__u64 token;
	__u64 deadline;
	struct pg_task waker;
	__u64 followed_tid; /* of the woken thread, if the wake-up is for following too; else 0 */
	__u64 kernel[PG_WAKER_FRAMES];
	struct pg_path cgroup; /* of a waker outside the target; only the names in use are sent */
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
	__u64 goroutine;
	__u64 cgroup_id;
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

/* As struct request_facts. */
struct pg_request {
	__u64 read_at;
	struct pg_task reader;
	__u64 replied_at;
	__u64 ran_from;
	__u16 status;
	__u8 gave_up;
	__u8 inferred;
	__u8 client_wait_count;
	struct pg_client_wait client_waits[PG_CLIENT_WAITS];
};

struct pg_request_record {
	enum pg_record_kind kind;
	struct pg_request request;
	char address[PG_ADDRESS_SIZE];
	struct pg_labelled_window window;
};

#define PG_RARE_LABEL_HEADER                                                                       \
	(__builtin_offsetof(struct pg_labelled_window, text) -                                     \
	 __builtin_offsetof(struct pg_labelled_window, hash))

/* The window is listed under its closer, and these are that thread's: see struct request_facts. */
struct pg_keyed_record {
	enum pg_record_kind kind;
	__u8 is_closed_in_target;
	__u64 ran_from;
	struct pg_task opener;
	struct pg_labelled_window window;
};

/* A process has come into a rule's target. It goes to the tracker's rings, and has no kind. */
struct pg_arrival {
	__u32 rule;
	__u32 pid;
	__u32 parent; /* the member that forked it, or 0 if it came from outside */
};
