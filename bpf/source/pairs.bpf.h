/* A thread's own window, and how the opens and closes on that thread pair up. */
#pragma once

#include "thread.bpf.h"

/* Frames further apart than a kernel stack is long are on different stacks. */
#define KERNEL_STACK_SPAN 32768

/* The current thread, at a probe or a command. */
struct hit {
	struct pg_cpu *cpu;
	struct task_struct *task;
	__u64 now;
	__u32 key;
};

/* Readies the thread's window for thread_open_window(). ENTRY is what was found of it, or NULL. */
static __always_inline struct pg_entry *claim_own_window(const struct hit *hit,
							 struct pg_entry *entry)
{
	if (!claim_idle(entry, hit->key)) {
		/* Nothing would delete the entry of a thread that is past pg_exit. */
		entry = hit->task->flags & PF_EXITING ? NULL : entry_create(hit->cpu, hit->key);
		if (!claim_idle(entry, hit->key)) {
			COUNT(hit->cpu, windows_lost);
			return NULL;
		}
	}
	window_name_task(&entry->window, hit->task);
	entry->window.cpu = bpf_get_smp_processor_id();
	entry->window.scope = config.scope;
	if (config.nesting != PG_NEST_COUNT)
		entry->window.owed_closes = 0;
	return entry;
}

static __always_inline void end_own_window(void *ctx, const struct hit *hit, struct pg_entry *entry,
					   enum pg_end end)
{
	thread_end_window(ctx, hit->cpu, &entry->thread, &entry->window, hit->now, end);
}

/* An entry is kept for the next window, unless other threads may need the room. */
static __always_inline void make_room(const struct hit *hit)
{
	if (shared.entry_count <= config.thread_capacity / 2)
		return;

	const struct pg_entry *entry = entry_find(hit->key);

	if (entry && entry->window.open == PG_IDLE && !entry->window.owed_closes &&
	    entry->thread.works_for == NO_WINDOW)
		entry_delete(hit->cpu, hit->key);
}

/* Returns whether an open counts as a part of the thread's window. If not, that window ends. */
static __noinline bool pair_absorbs_open(void *ctx, const struct hit *hit, struct pg_entry *entry,
					 __u64 frame)
{
	if (!is_open(&entry->window))
		return false;
	if (hit->now < entry->window.deadline) {
		if (config.nesting == PG_NEST_COUNT)
			entry->window.depth++;
		if (config.nesting == PG_NEST_COUNT || config.nesting == PG_NEST_IGNORE)
			return true;
		if (config.nesting == PG_NEST_KERNEL_FRAME &&
		    frame - entry->call.frame > KERNEL_STACK_SPAN)
			return true;
	}
	end_own_window(ctx, hit, entry, PG_END_ABANDONED);
	return false;
}

/* A close is never a stray at a place that ALSO_OPENS. */
static __noinline int pair_close(void *ctx, const struct hit *hit, __u64 frame, bool also_opens)
{
	struct pg_entry *entry = entry_find(hit->key);

	if (!entry || !is_open(&entry->window)) {
		if (entry && entry->window.owed_closes)
			entry->window.owed_closes--;
		else if (config.counts_strays && !also_opens && triggers_decide())
			COUNT(hit->cpu, stray_closes);
		return 0;
	}
	if ((config.nesting == PG_NEST_KERNEL_FRAME && frame != entry->call.frame) ||
	    --entry->window.depth)
		return 0;
	end_own_window(ctx, hit, entry, PG_END_CLOSE);
	make_room(hit);
	return 0;
}
