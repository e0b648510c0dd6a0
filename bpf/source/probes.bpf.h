/* The programs on the rule's probes, which open and close the windows of the threads that hit them.
 */
#pragma once

#include "source/calls.bpf.h"
#include "source/conditions.bpf.h"
#include "source/pairs.bpf.h"

struct probe_hit {
	struct hit hit;
	__u64 context; /* the address of the program's context, if clauses read it */
	__u64 gap;     /* since the thread's previous open; set when a window opens */
	struct pg_firing firing;
};

/*
 * Returns whether a window has opened. It is called beside what ends the window before, since one
 * inside the other would not fit on the BPF stack.
 */
static __noinline bool open_at_probe(void *ctx, struct probe_hit *probe, struct pg_entry *entry)
{
	const struct pg_firing *firing = &probe->firing;
	const struct hit *hit = &probe->hit;

	entry = claim_own_window(hit, entry);
	if (!entry)
		return false;
	if (config.nesting == PG_NEST_USER_FRAME) {
		entry->call = call_at(&firing->at, firing->open);
		pg_watch_return(&firing->at, firing->open.cookie, &entry->call);
	} else {
		entry->call.frame = frame_at(&firing->at, firing->open);
	}
	if (config.has_label && pg_take_label(probe->context, firing->open_clause, &entry->window))
		COUNT(hit->cpu, reads_failed);
	probe->gap = hit->now - entry->window.start_ns;
	return thread_open_window(ctx, hit->cpu, entry, &entry->window, hit->now);
}

/* The close comes first, so that one place can measure from each hit to the next. */
static __always_inline bool fire_pair(void *ctx, struct probe_hit *probe)
{
	const struct pg_firing *firing = &probe->firing;
	const struct hit *hit = &probe->hit;

	if (firing->close_clause)
		pair_close(ctx, hit, frame_at(&firing->at, firing->close), firing->open_clause);
	if (!firing->open.opens)
		return false;

	struct pg_entry *entry = entry_find(hit->key);

	if (entry && pair_absorbs_open(ctx, hit, entry, frame_at(&firing->at, firing->open)))
		return false;
	return triggers_decide() && open_at_probe(ctx, probe, entry);
}

static __always_inline bool enter_call(void *ctx, struct probe_hit *probe)
{
	const struct pg_firing *firing = &probe->firing;
	struct pg_entry *entry = entry_find(probe->hit.key);

	if (entry && call_absorbs_open(ctx, &probe->hit, entry, &firing->at, firing->open.cookie))
		return false;
	if (firing->open_clause && triggers_decide())
		return open_at_probe(ctx, probe, entry);
	pass_over_call(ctx, &probe->hit, &firing->at, firing->open.cookie);
	return false;
}

/* The close comes last, since a function may be a lone return instruction. */
static __always_inline bool fire_call(void *ctx, struct probe_hit *probe)
{
	const struct pg_firing *firing = &probe->firing;

	if (firing->after_frames.cookie)
		leave_frames(ctx, &probe->hit, &firing->at, firing->after_frames.cookie);

	const bool opened = firing->open.opens && enter_call(ctx, probe);

	if (firing->close_clause)
		leave_frames(ctx, &probe->hit, &firing->at, firing->close.cookie);
	return opened;
}

/* Returns whether a window has opened. */
static __always_inline bool fire(void *ctx, struct probe_hit *probe)
{
	probe->hit.key = key_of(probe->hit.task);
	probe->hit.now = bpf_ktime_get_ns();
	return config.nesting == PG_NEST_USER_FRAME ? fire_call(ctx, probe) : fire_pair(ctx, probe);
}

static __always_inline bool accept_hit(struct probe_hit *probe)
{
	struct hit *hit = &probe->hit;

	hit->cpu = this_cpu();
	hit->task = bpf_get_current_task_btf();
	if (!hit->cpu)
		return false;
	probe->firing.at.pid = pid_of(hit->task);
	COUNT(hit->cpu, probe_hits);
	return shared.armed && current_in_target(probe->firing.at.pid);
}

/* Returns whether a window has opened, for which the caller then starts the pacer. */
static __always_inline bool handle_hit(void *ctx, struct probe_hit *probe, union pg_action action)
{
	if (action.reach == (call_settings.has_forked ? PG_REACH_UNTIL_FORK : PG_REACH_AFTER_FORK))
		return false;

	const bool accepted = accept_hit(probe);
	__u32 clause = action.in_clauses ? action.frame_offset : 0;

	if (probe->hit.cpu && action.stepped)
		COUNT(probe->hit.cpu, stepped_hits);
	if (!accepted)
		return false;
	if (clause && (config.has_conditions || config.has_label)) {
		probe->context = address_of(ctx);
		locate_variables();
	}
	if (!clause &&
	    (!config.probes_user_code || pg_action_fires(&probe->firing.at, action.cookie)))
		firing_add(&probe->firing, probe->hit.cpu, action, NO_CLAUSE);
	for (int i = 0; i < PG_MAX_CHAIN && clause; i++)
		clause = pg_evaluate(probe->context, clause, &probe->firing);
	return fire(ctx, probe);
}

/* Starting the timer can outlast a short window, so the window starts after it. */
static __noinline int exclude_pacing(const struct hit *hit)
{
	struct pg_entry *entry = entry_find(hit->key);
	struct pg_window *window = window_of(entry);
	const __u64 now = bpf_ktime_get_ns();

	if (!window || window->since != hit->now || now >= window->deadline)
		return 0;
	/* A tick may have counted that time already. */
	if (config.count_count && entry->thread.counted_until != hit->now)
		return 0;
	if (window->deadline != PG_NEVER && window->scope == PG_SCOPE_THREAD) {
		window->deadline += now - hit->now;
		hit->cpu->want_until = window->deadline;
	}
	epoch_enter(now);
	epoch_leave(window->start_ns);
	window->start_ns = now;
	window->since = now;
	window->sample_from = later(window->sample_from, now);
	window->sampling_began = window->sample_from;
	return 0;
}

static __always_inline union pg_action action_of(void *ctx)
{
	return (union pg_action){.cookie = bpf_get_attach_cookie(ctx)};
}

static __always_inline union pg_action action_in_clause(__u32 key)
{
	return (union pg_action){.in_clauses = 1, .frame_offset = key};
}

static __always_inline struct pg_position position_of(const struct pt_regs *registers)
{
	return (struct pg_position){.sp = STACK_POINTER(registers),
				    .ip = INSTRUCTION_POINTER(registers),
				    .flags = CONDITION_FLAGS(registers),
				    .first_argument = FIRST_ARGUMENT(registers)};
}

static __always_inline void trigger(void *ctx, struct probe_hit *probe, union pg_action action)
{
	if (handle_hit(ctx, probe, action) && pace_later(ctx, probe->hit.cpu, probe->hit.now))
		exclude_pacing(&probe->hit);
}

/* The perf events of kprobes and uprobes are private, so 0 just saves a sample. */
SEC("kprobe")
int pg_kprobe(struct pt_regs *ctx)
{
	trigger(ctx, &(struct probe_hit){.firing.at.sp = STACK_POINTER(ctx)}, action_of(ctx));
	return 0;
}

SEC("uprobe")
int pg_uprobe(struct pt_regs *ctx)
{
	trigger(ctx, &(struct probe_hit){.firing.at = position_of(ctx)}, action_of(ctx));
	return 0;
}

/* For kernels that let a uprobe start a timer. */
SEC("uprobe")
int pg_uprobe_timer(struct pt_regs *ctx)
{
	struct probe_hit probe = {.firing.at = position_of(ctx)};

	if (!handle_hit(ctx, &probe, action_of(ctx)))
		return 0;
	if (pace_now(ctx, probe.hit.cpu, probe.hit.now))
		exclude_pacing(&probe.hit);
	else
		postpone_timer(probe.hit.cpu, probe.hit.now, probe.gap);
	return 0;
}

/* Anything but 1 would hide the event from every perf session on the machine. */
SEC("tracepoint")
int pg_tracepoint(void *ctx)
{
	trigger(ctx, &(struct probe_hit){}, action_of(ctx));
	return 1;
}

/* The context lies in the trampoline's frame, so its address tells calls apart. */
SEC("fentry")
int pg_fentry(void *ctx)
{
	trigger(ctx, &(struct probe_hit){.firing.at.sp = address_of(ctx)},
		action_in_clause(PG_ENTRY_CLAUSE));
	return 0;
}

SEC("fexit")
int pg_fexit(void *ctx)
{
	trigger(ctx, &(struct probe_hit){.firing.at.sp = address_of(ctx)},
		action_in_clause(PG_EXIT_CLAUSE));
	return 0;
}

/* A raw tracepoint costs other tracers nothing, but has no cookie: each needs its own program. */
static __always_inline void raw_trigger(void *ctx, const volatile struct pg_raw_trigger *raw)
{
	struct probe_hit probe = {};

	if (!accept_hit(&probe))
		return;
	firing_add(&probe.firing, probe.hit.cpu,
		   (union pg_action){.trigger = raw->trigger, .opens = raw->opens}, NO_CLAUSE);
	if (fire(ctx, &probe) && pace_later(ctx, probe.hit.cpu, probe.hit.now))
		exclude_pacing(&probe.hit);
}

#define RAW_PROGRAM(number)                                                                        \
	SEC("raw_tp")                                                                              \
	int pg_raw_##number(void *ctx)                                                             \
	{                                                                                          \
		raw_trigger(ctx, &config.raw[number]);                                             \
		return 0;                                                                          \
	}

RAW_PROGRAM(0)
RAW_PROGRAM(1)
RAW_PROGRAM(2)
RAW_PROGRAM(3)
RAW_PROGRAM(4)
RAW_PROGRAM(5)
RAW_PROGRAM(6)
RAW_PROGRAM(7)
