/* What a probe's program does at each place, and how calls of user functions are followed. */
#pragma once

#include "abi.h"

#define PG_MAX_CLAUSES 8192
#define PG_MAX_CHAIN 16 /* triggers on one place */
/* fentry and fexit have no cookie, so their clauses have fixed keys. */
#define PG_ENTRY_CLAUSE 1
#define PG_EXIT_CLAUSE 2
#define PG_MAX_FRAME_OFFSET (1 << 22)
#define PG_MAX_TAG 0xffff

/* Where in the life of a call a place lies. */
enum pg_point {
	PG_AT_PROBE, /* nowhere that matters: the trigger fires */
	PG_AT_ENTRY,
	PG_AT_LOOP_ENTRY,  /* an entry that the function itself jumps back to */
	PG_AT_CALL,	   /* in a caller, before the return address is pushed */
	PG_AT_EXIT,	   /* on the way to a return instruction */
	PG_AT_SHARED_EXIT, /* the same, in code that other calls end in too */
	PG_AT_RETURN_SITE, /* in a caller, after the return */
	PG_AT_LONGJMP,
	PG_AT_CATCH,
};

/* A library is probed in each process at first, and in all once the target has forked. */
enum pg_reach {
	PG_REACH_ALWAYS,
	PG_REACH_UNTIL_FORK,
	PG_REACH_AFTER_FORK,
};

/* A place on a conditional branch counts only if this, plus the machine's condition code, holds. */
#define PG_GUARDED 16

/*
 * One trigger at one place. It is also the attachment's cookie, so that a lone trigger with no
 * condition or label needs no lookup.
 */
union pg_action {
	struct {
		/* SP plus this is the call's frame. With in_clauses, the first one's
		 * key. */
		__s64 frame_offset : 24;
		__u64 in_clauses : 1;
		__u64 stepped : 1;
		__u64 reach : 2;
		__u64 point : 4;
		__u64 trigger : 7;
		__u64 opens : 1;
		__u64 guard : 5;
		__u64 leaves : 1;	 /* the call may end in code that has no probes */
		__u64 callers_known : 1; /* so its return site is taken to have one */
		/* Of an entry: its number, if its callers are learned. Of a return site: its epoch.
		 */
		__u64 tag : 16;
		__u64 unused : 1; /* named, because gcc 15 leaves padding unset */
	};
	__u64 cookie;
};

struct pg_clause {
	union pg_action action;
	__u32 next; /* or 0 */
	__u32 term_count;
	struct pg_operand label;
	struct pg_operand key;
	struct pg_term terms[PG_MAX_TERMS];
};

/*
 * Return sites are probed in rounds, called epochs. A site vouches only for calls that began once
 * it was in place: an earlier one may have returned unseen, and the hit be another function's.
 */
#define PG_NO_EPOCH (PG_MAX_TAG + 1)

/* The call that a func: window stands for. */
struct pg_call {
	__u64 frame; /* SP at its entry */
	__u64 return_address;
	__u64 caller; /* its key in pg_callers, or 0 if its exits are sure to be seen */
	__u64 extent; /* how far below its frame its recursion has gone */
	__u32 epoch;
	__u32 is_over; /* it has ended unseen */
};

/* The loader's to set. */
struct pg_call_settings {
	__u64 detached_at; /* when some probes last had to go while windows were open */
	__u32 epoch;
	__u32 exits_attached;
	__u32 has_forked;
	__u32 review_mask; /* a review is asked for when a CPU's return_hits has none of its bits */
};

/* Of the functions whose callers are learned. */
struct pg_call_counts {
	__u64 calls;
	__u64 return_hits;
	__u64 stepped_return_hits;
	__u64 returns_missed;
};

/* A return address that BPF has not seen before. With tag 0, it only asks for a review. */
struct pg_new_caller {
	__u64 key;
	__u64 entry;
	__u64 return_address;
	__u32 pid;
	__u32 tag;
};
