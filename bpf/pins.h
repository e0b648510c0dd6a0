/* The layouts of a named rule's pinned maps. They are public: add to them, and change nothing. */
#pragma once

#include "abi.h"

enum pg_mode {
	PG_AUTO,   /* the triggers decide */
	PG_OPEN,   /* sample the whole target */
	PG_CLOSED, /* sample nothing */
};

/* `enabler`: an array. Key 0 is this; later keys are free for later use. */
struct pg_enabler {
	enum pg_mode mode;
	__u32 paused; /* non-zero: probes are detached and rings unmapped */
};

/* `windows`: a hash by thread id, whose values start with this. What follows it is private. */
struct pg_pinned_window {
	__u32 open; /* 1 while the window is open; other values mean that it is not */
	__u32 pid;
	__u32 tid;
	__u32 cpu;
	__u64 start_ns; /* CLOCK_MONOTONIC */
	char comm[PG_COMM_SIZE];
};

/* `stats`: an array whose key 0 the loader rewrites as things change. */
struct pg_stats {
	__u32 owner_pid;
	char pacer[12];
	__u64 started_ns; /* CLOCK_MONOTONIC */
	__u64 mapped_bytes;
	__u64 open_windows;
	__u64 windows_seen;
	/* The counters of model/counters.h, under the same names. */
	__u64 windows_kept;
	__u64 windows_too_fast;
	__u64 windows_over_limit;
	__u64 windows_over_budget;
	__u64 windows_lost;
	__u64 stray_closes;
	__u64 samples;
	__u64 samples_lost;
	__u64 waits_lost;
	__u64 tracking_lost;
	__u64 throttles;
	__u64 triggers_missed;
	__u64 reads_failed;
	__u64 processes_lost;
	__u64 late_attaches;
	__u64 late_attach_ns;
	__u64 detaches;
	__u64 detached_ns;
	__u64 write_errors;
	__u64 probe_hits;
	__u64 ticks;
	__u64 cost_ns;
	struct pg_enabler obeyed; /* the value of `enabler` that is in force */
	__u64 returns_missed;
	__u64 unpaired_connections;
	__u64 slower_than_ns; /* the threshold in force */
	__u64 threshold_is_auto;
	__u64 before_lost;
	__u64 switches_unreported;
	__u64 reserved[9];
};
