/* What the rings held, on its way from the draining thread to the capture. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/epochs.h"
#include "model/following.h"
#include "model/stack.h"
#include "model/tracking.h"
#include "model/window.h"

enum record_kind {
	RECORD_SAMPLE,
	RECORD_WAIT,
	RECORD_WAKE, /* who ends the window's next wait */
	RECORD_LOSS, /* the window's samples did not fit in the queue */
	RECORD_WINDOW,
	RECORD_CGROUP, /* `cgroup` is the path of the one whose id is the token */
	RECORD_TRACKING,
	/* These four come of --before. They have no window and no token. */
	RECORD_BEFORE_SAMPLE, /* `sample` */
	RECORD_BEFORE_PAUSE,  /* `period`: none were taken */
	RECORD_BEFORE_LOSS,   /* `period`: some were lost */
	RECORD_OPEN_EPOCHS,   /* `epochs`, of the windows whose records are yet to come */
	/* The rest come of following. They have no window, and but for marks no token. */
	RECORD_THREAD_SAMPLE, /* `sample`; with a weight of 0, taken as the thread woke another */
	RECORD_THREAD_WAIT,
	RECORD_THREAD_WAKE, /* `wakeup`, with the kernel stack; precedes the wait that it ends */
	RECORD_MARK,	    /* its token is the request's, or names the peer's socket */
	RECORD_FOLLOWING,   /* `period` */
	RECORD_GAP,	    /* `period`: some of these were lost. It may come ahead of its time. */
};

enum verdict {
	VERDICT_KEEP,
	VERDICT_DISCARD,
	VERDICT_STILL_OPEN, /* and sure to be kept */
};

struct window_verdict {
	enum verdict verdict;
	/* Of a discarded window: who else admits its samples, from when. 0 is nobody. */
	uint64_t successor;
	uint64_t successor_from;
	struct window window;
};

struct wakeup {
	struct thread waker; /* first, so that a record's `waker` is this too */
	uint32_t tid;	     /* of the thread that it woke */
	const char *cgroup;  /* of a waker outside the target, or NULL */
};

struct record {
	struct record *next;
	size_t size; /* of the allocation */
	enum record_kind kind;
	bool named;	    /* `raw` has given way to a stack */
	bool urgent;	    /* its names would not keep, so it is not to be held unnamed */
	bool followed;	    /* a window's sample that is for following too */
	uint32_t goroutine; /* the id of the one that its thread had, PG_NO_GOROUTINE, or 0 if
			       unknown */
	uint64_t time;
	uint64_t token;	     /* the kernel's name for the window */
	uint64_t deadline;   /* by which that window ends */
	struct record *wake; /* of a wait; owned */
	struct raw_stack raw;
	union {
		struct sample sample;
		struct wait wait;
		struct thread waker;
		struct window_verdict ending;
		struct tracking tracking;
		struct thread_wait thread_wait;
		struct wakeup wakeup;
		struct mark mark;
		struct period period;
		struct open_epochs epochs;
		const char *cgroup;
	};
	uint64_t space[]; /* what the pointers above point to */
};

struct record_list {
	struct record *first;
	struct record *last;
	size_t bytes;
};

static inline bool record_is_of_following(const struct record *record)
{
	return record->kind >= RECORD_THREAD_SAMPLE;
}

static inline bool record_is_of_before(const struct record *record)
{
	return record->kind >= RECORD_BEFORE_SAMPLE && record->kind <= RECORD_OPEN_EPOCHS;
}

static inline bool record_is_sample(const struct record *record)
{
	return record->kind == RECORD_SAMPLE || record->kind == RECORD_THREAD_SAMPLE ||
	       record->kind == RECORD_BEFORE_SAMPLE;
}

struct record *record_new(enum record_kind kind, uint64_t time, size_t space);
/* Its time is the period's end. */
struct record *record_of_period(enum record_kind kind, struct period period);
/* Releases its stacks too. NULL is allowed. */
void record_free(struct record *record);

void record_list_add(struct record_list *list, struct record *record);
/* Moves all of FROM to the end of LIST. */
void record_list_join(struct record_list *list, struct record_list *from);
/* Removes the first, or returns NULL. */
struct record *record_list_take(struct record_list *list);
void record_list_free(struct record_list *list);
