/* The sources of windows, and what the scheduler's programs and the sweep ask of each. */
#pragma once

#include "source/goroutines.bpf.h"
#include "source/keys.bpf.h"
#include "source/manual.bpf.h"
#include "source/probes.bpf.h"
#include "source/programs.bpf.h"

/* TASK, which works for WINDOW, is at rest: going to sleep, exiting, or met by the sweep. */
static __always_inline void source_inspect(struct pg_window *window, struct task_struct *task,
					   bool is_current)
{
	if (config.nesting == PG_NEST_USER_FRAME)
		check_frame(entry_of(window), task, is_current);
}

/* Something other than its source is about to end WINDOW. */
static __always_inline void source_interrupt(struct pg_window *window)
{
	switch (kind_of(window->key)) {
	case KEY_THREAD:
		if (config.nesting == PG_NEST_USER_FRAME)
			doubt_unwatched_call(entry_of(window));
		break;
	case KEY_SWITCH:
		release_switch(window->key & KEY_ID_MASK);
		break;
	default:
		break;
	}
}

/* Whether this sweep is to end WINDOW before its deadline. */
static __always_inline bool source_wants_end(const struct pg_window *window)
{
	return kind_of(window->key) == KEY_MANUAL && shared.sweep.end_manual;
}

/* Whether the entry is worth keeping once the sweep has ended its window. */
static __always_inline bool source_reuses_key(__u32 key)
{
	/* A value's is kept to know a late close, unless others may need the room. */
	if (kind_of(key) == KEY_VALUE)
		return shared.entry_count <= config.thread_capacity / 2;
	return kind_of(key) != KEY_PARKED_CALL;
}

static __always_inline void sources_before_sweep(void *ctx)
{
	if (config.has_user_object && shared.sweep.settle_switches)
		settle_switches(ctx);
}

static __always_inline void sources_after_sweep(void *ctx)
{
	if (shared.sweep.open_manual)
		open_manual(ctx, shared.sweep.time);
}
