/*
 * What the target's threads did lately, by thread and in time order, within a limit of bytes. A
 * stack stays raw until a path needs it, or until it has grown too old or too costly to wait.
 */
#pragma once

#include "base/intervals.h"
#include "base/map.h"
#include "base/vec.h"
#include "model/reason.h"
#include "model/record.h"

struct history;

struct history_ops {
	/* Unwinds and names a sample or a wait, in place. */
	void (*name)(struct history *history, struct record *record);
	/* The reason that a runtime gives to a named wait of its own; else REASON_OTHER. */
	enum reason (*runtime_reason)(struct history *history, const struct thread_wait *wait);
	/* The cgroup of a thread outside the target, or NULL; valid until the next tidying. */
	const char *(*cgroup_of)(struct history *history, uint32_t tid);
};

/* The head of each sample, wait and mark. */
struct past {
	struct past *newer;
	struct record *unnamed; /* holds the raw stack, until history_name() */
	uint64_t time;
	uint32_t size;
	uint32_t tid;
	uint32_t goroutine; /* as in struct record */
	enum record_kind kind;
};

struct past_sample {
	struct past past;
	struct sample sample;
};

struct past_wait {
	struct past past;
	struct thread_wait is;
	const char *waker_cgroup;
	/* If it timed out, and the thread went straight back to waiting: the wait that was woken.
	 */
	struct past_wait *joined;
	bool lends_stack; /* it is in `sites` */
	bool has_reason;
	enum reason reason;
};

struct past_mark {
	struct past past;
	struct mark mark;
	uint64_t token;
};

struct timed_item {
	uint64_t start;
	void *value;
};

/* Sorted by start. The items before `first` are gone. */
struct time_series {
	struct timed_item *items;
	size_t count;
	size_t capacity;
	size_t first;
};

struct thread_history {
	struct thread thread;
	struct time_series waits;
	struct time_series samples; /* with a weight */
	struct time_series wakings; /* the samples taken as it woke another */
	struct time_series marks;
	struct past_wait *unfinished;
	struct record *wakeup; /* for its next wait */
	size_t entries;
};

/* Embed it, and set the first three members. */
struct history {
	const struct history_ops *ops;
	/* Past half of it the oldest stacks are named, to shrink them; past all, they are lost. */
	size_t byte_limit;
	uint32_t clocks; /* a bit for each of the rule's events that measures time */

	struct map threads;
	struct map releases; /* by lock: a series of its waits, by when each was woken */
	struct map sites;    /* a series of a thread's waits in one place that came with a stack */
	struct map tokens;   /* a series of each request's or socket's marks */
	struct intervals followed;
	struct intervals gaps;
	struct past *oldest;
	struct past *newest;
	struct past *oldest_unnamed;
	size_t bytes;
	size_t raw_bytes; /* a part of those */
};

/* Takes a record of following, in time order. */
void history_add(struct history *history, struct record *record);
/* Copies a sample that has its stack already. */
void history_add_named(struct history *history, const struct sample *sample);
/*
 * Call it now and then. No thread window that is still open has waited before OPEN_SINCE. Returns
 * the time of the oldest stack that is still to be named, or NOW.
 */
uint64_t history_tidy(struct history *history, uint64_t open_since, uint64_t now);
void history_free(struct history *history);

/* What follows is valid until the history next changes. */

/* A wait that came without a stack borrows that of another at its site. */
void history_name(struct history *history, struct past *past);
/* Never NULL: a thread that left no trace has an empty history. */
const struct thread_history *history_of(const struct history *history, uint32_t tid);
const struct time_series *history_marks(const struct history *history, uint64_t token);
/* The waits that were woken on the same lock as WAIT. */
const struct time_series *history_releases(const struct history *history,
					   const struct past_wait *wait);

/* The index of the first item that starts at or after TIME, or else the count. */
size_t series_from(const struct time_series *series, uint64_t time);

/* NULL if there is none at INDEX, which may have wrapped below 0. */
static inline void *series_at(const struct time_series *series, size_t index)
{
	return index >= series->first && index < series->count ? series->items[index].value : NULL;
}

/* The last item that starts before TIME, or NULL. */
static inline void *series_before(const struct time_series *series, uint64_t time)
{
	return series_at(series, series_from(series, time) - 1);
}

static inline uint64_t woken_at(const struct past_wait *wait)
{
	const struct wait *times = &wait->is.wait;

	return wait->is.unfinished && !times->runnable_ns ? PG_NEVER
							  : times->start + times->blocked_ns;
}

static inline uint64_t resumed_at(const struct past_wait *wait)
{
	return wait->is.unfinished ? PG_NEVER : woken_at(wait) + wait->is.wait.runnable_ns;
}

/* Whether WAIT is a new thread's or process's for its first turn. Its waker is the parent. */
static inline bool is_birth(const struct past_wait *wait)
{
	return wait->is.wait.count && !wait->is.wait.blocked_ns && !wait->is.ran_from &&
	       wait->is.waker_in_target && wait->is.wait.waker.tid;
}

/* Whether a thread of the target ended WAIT. */
static inline bool is_woken_by_target(const struct past_wait *wait)
{
	return wait->is.waker_in_target && !wait->is.by_interrupt && wait->is.wait.waker.tid;
}
