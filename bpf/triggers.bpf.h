/* The programs on the user's probes, and how their opens and closes pair up. */
#pragma once

#include "calls.bpf.h"
#include "conditions.bpf.h"
#include "samples.bpf.h"

/* Frames further apart than a kernel stack is long are on different stacks. */
#define KERNEL_STACK_SPAN 32768

struct hit {
	struct pg_cpu *cpu;
	struct task_struct *task;
	__u64 context; /* the address of the program's context, if clauses read it */
	__u64 now;
	__u64 gap; /* since the thread's previous open; set when a window opens */
	struct pg_request request;
	__u32 key;
};

static __always_inline __u64 frame_at(const struct hit *hit, union pg_action action)
{
	return hit->request.at.sp + action.frame_offset;
}

/* Returns whether the call that the thread is in encloses the new one. If not, it makes way. */
static __always_inline bool call_absorbs(void *ctx, const struct hit *hit, struct pg_thread *thread)
{
	if (!is_in_call(thread))
		return false;

	const enum pg_kinship kin =
		pg_kinship(&thread->call, &hit->request.at, hit->request.open.cookie);

	/* An intact return address proves nothing if the return would have gone unseen. */
	if (kin == CALL_ENCLOSES && is_return_watched(&thread->call))
		return true;
	if (kin == CALL_IS_ELSEWHERE && is_open(thread))
		park_window(ctx, hit->cpu, thread, hit->key, hit->now);
	if (is_in_call(thread))
		end_call(ctx, hit->cpu, thread, hit->now, PG_END_ABANDONED);
	return false;
}

/* Returns whether an open counts as a part of the thread's window. If not, that window ends. */
static __noinline bool absorbs_open(void *ctx, const struct hit *hit, struct pg_thread *thread)
{
	if (config.nesting == PG_NEST_USER_FRAME)
		return call_absorbs(ctx, hit, thread);
	if (!is_open(thread))
		return false;
	if (hit->now < thread->deadline) {
		if (config.nesting == PG_NEST_COUNT)
			thread->depth++;
		if (config.nesting == PG_NEST_COUNT || config.nesting == PG_NEST_IGNORE)
			return true;
		if (config.nesting == PG_NEST_KERNEL_FRAME &&
		    frame_at(hit, hit->request.open) - thread->call.frame > KERNEL_STACK_SPAN)
			return true;
	}
	window_end_own(ctx, hit->cpu, thread, hit->now, PG_END_ABANDONED);
	return false;
}

/* Returns whether a window has opened. */
static __noinline bool open_window(void *ctx, struct hit *hit, struct pg_thread *thread)
{
	const struct pg_request *request = &hit->request;
	struct pg_cpu *cpu = hit->cpu;

	if (!claim_idle(thread, hit->key)) {
		/* Nothing would delete the entry of a thread that is past pg_exit. */
		thread = hit->task->flags & PF_EXITING ? NULL : thread_create(cpu, hit->key);
		if (!claim_idle(thread, hit->key)) {
			COUNT(cpu, windows_lost);
			return false;
		}
	}

	thread->window.pid = pid_of(hit->task);
	thread->window.tid = tid_of(hit->task);
	thread->window.cpu = bpf_get_smp_processor_id();
	__builtin_memcpy(thread->window.comm, hit->task->comm, sizeof(thread->window.comm));
	thread->scope = config.scope;
	if (config.nesting == PG_NEST_USER_FRAME) {
		thread->call = call_at(&request->at, request->open);
		pg_watch_return(&request->at, request->open.cookie, &thread->call);
	} else {
		thread->call.frame = frame_at(hit, request->open);
	}
	if (config.nesting != PG_NEST_COUNT)
		thread->owed_closes = 0;
	if (config.has_label && pg_take_label(hit->context, hit->request.open_clause, hit->key))
		COUNT(cpu, reads_failed);
	hit->gap = hit->now - thread->window.start_ns;
	if (!window_open(ctx, cpu, thread, hit->now))
		return false;
	start_counting(thread);
	want_samples(cpu, thread);
	return true;
}

/* A call that gets no window still returns, and must not close that of an earlier one. */
static __noinline int pass_over_call(void *ctx, const struct hit *hit)
{
	const __u64 frame = frame_at(hit, hit->request.open);
	const __u32 pid = hit->request.at.pid;

	if (hit->request.open.point != PG_AT_LOOP_ENTRY && find_parked(pid, frame))
		end_parked(ctx, hit->cpu, parked_key(pid, frame), hit->now, PG_END_ABANDONED);
	return 0;
}

/* Two calls side by side, since one inside the other would not fit on the BPF stack. */
static __always_inline bool handle_open(void *ctx, struct hit *hit)
{
	struct pg_thread *thread = thread_find(hit->key);

	if (thread && absorbs_open(ctx, hit, thread))
		return false;

	const bool is_rejected = config.nesting == PG_NEST_USER_FRAME && !hit->request.open_clause;

	if (!is_rejected && triggers_decide())
		return open_window(ctx, hit, thread);
	if (config.nesting == PG_NEST_USER_FRAME)
		pass_over_call(ctx, hit);
	return false;
}

static __always_inline void count_lone_close(struct hit *hit, struct pg_thread *thread)
{
	if (thread && thread->owed_closes)
		thread->owed_closes--;
	else if (config.counts_strays && !hit->request.open_clause && triggers_decide())
		COUNT(hit->cpu, stray_closes);
}

/* An entry is kept for the next window, unless other threads may need the room. */
static __always_inline void make_room(struct hit *hit)
{
	if (shared.thread_count <= config.thread_capacity / 2)
		return;

	const struct pg_thread *thread = thread_find(hit->key);

	if (thread && !thread->owed_closes && thread->window.open == PG_IDLE)
		thread_delete(hit->cpu, hit->key);
}

static __noinline int handle_close(void *ctx, struct hit *hit)
{
	const __u64 frame = frame_at(hit, hit->request.close);
	struct pg_thread *thread = thread_find(hit->key);

	if (!thread || !is_open(thread)) {
		count_lone_close(hit, thread);
		return 0;
	}
	if ((config.nesting == PG_NEST_KERNEL_FRAME && frame != thread->call.frame) ||
	    --thread->depth)
		return 0;
	window_end_own(ctx, hit->cpu, thread, hit->now, PG_END_CLOSE);
	make_room(hit);
	return 0;
}

static __always_inline void handle_return(void *ctx, struct hit *hit, union pg_action action)
{
	leave_frames(ctx, hit->cpu, &hit->request.at, action.cookie, hit->now);
	make_room(hit);
}

static __always_inline bool handle_request(void *ctx, struct hit *hit)
{
	const struct pg_request *request = &hit->request;
	bool opened = false;

	hit->key = key_of(hit->task);
	hit->now = bpf_ktime_get_ns();
	/* A function may be a lone return instruction; a pair measures from one hit to the next. */
	if (config.nesting != PG_NEST_USER_FRAME && request->close_clause)
		handle_close(ctx, hit);
	if (config.nesting == PG_NEST_USER_FRAME && request->after_frames.cookie)
		handle_return(ctx, hit, request->after_frames);
	if (request->open.opens)
		opened = handle_open(ctx, hit);
	if (config.nesting == PG_NEST_USER_FRAME && request->close_clause)
		handle_return(ctx, hit, request->close);
	return opened;
}

static __always_inline bool accept_hit(struct hit *hit)
{
	hit->cpu = this_cpu();
	hit->task = bpf_get_current_task_btf();
	if (!hit->cpu)
		return false;
	hit->request.at.pid = pid_of(hit->task);
	COUNT(hit->cpu, probe_hits);
	return shared.armed && current_in_target(hit->request.at.pid);
}

/* Returns whether a window has opened, for which the caller then starts the pacer. */
static __always_inline bool handle_hit(void *ctx, struct hit *hit, union pg_action action)
{
	if (action.reach == (call_settings.has_forked ? PG_REACH_UNTIL_FORK : PG_REACH_AFTER_FORK))
		return false;

	const bool accepted = accept_hit(hit);
	__u32 clause = action.in_clauses ? action.frame_offset : 0;

	if (hit->cpu && action.stepped)
		COUNT(hit->cpu, stepped_hits);
	if (!accepted)
		return false;
	if (clause && (config.has_conditions || config.has_label))
		hit->context = address_of(ctx);
	if (!clause &&
	    (!config.probes_user_code || pg_action_fires(&hit->request.at, action.cookie)))
		request_action(&hit->request, hit->cpu, action, NO_CLAUSE);
	for (int i = 0; i < PG_MAX_CHAIN && clause; i++)
		clause = pg_evaluate(hit->context, clause, &hit->request);
	return handle_request(ctx, hit);
}

/* Starting the timer can outlast a short window, so the window starts after it. */
static __noinline int exclude_pacing(const struct hit *hit)
{
	struct pg_thread *thread = thread_find(hit->key);
	const __u64 now = bpf_ktime_get_ns();

	if (!thread || !is_open(thread) || thread->since != hit->now || now >= thread->deadline)
		return 0;
	if (thread->deadline != PG_NEVER && thread->scope == PG_SCOPE_THREAD) {
		thread->deadline += now - hit->now;
		hit->cpu->want_until = thread->deadline;
	}
	thread->window.start_ns = now;
	thread->since = now;
	thread->sample_from = later(thread->sample_from, now);
	thread->sampling_began = thread->sample_from;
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
	return (struct pg_position){.sp = registers->sp,
				    .ip = registers->ip,
				    .flags = registers->flags,
				    .first_argument = registers->di};
}

static __always_inline void trigger(void *ctx, struct hit *hit, union pg_action action)
{
	if (handle_hit(ctx, hit, action) && pace_later(ctx, hit->cpu, hit->now))
		exclude_pacing(hit);
}

/* The perf events of kprobes and uprobes are private, so 0 just saves a sample. */
SEC("kprobe")
int pg_kprobe(struct pt_regs *ctx)
{
	trigger(ctx, &(struct hit){.request.at.sp = ctx->sp}, action_of(ctx));
	return 0;
}

SEC("uprobe")
int pg_uprobe(struct pt_regs *ctx)
{
	trigger(ctx, &(struct hit){.request.at = position_of(ctx)}, action_of(ctx));
	return 0;
}

/* For kernels that let a uprobe start a timer. */
SEC("uprobe")
int pg_uprobe_timer(struct pt_regs *ctx)
{
	struct hit hit = {.request.at = position_of(ctx)};

	if (!handle_hit(ctx, &hit, action_of(ctx)))
		return 0;
	if (pace_now(ctx, hit.cpu, hit.now))
		exclude_pacing(&hit);
	else
		postpone_timer(hit.cpu, hit.now, hit.gap);
	return 0;
}

/* Anything but 1 would hide the event from every perf session on the machine. */
SEC("tracepoint")
int pg_tracepoint(void *ctx)
{
	trigger(ctx, &(struct hit){}, action_of(ctx));
	return 1;
}

/* The context lies in the trampoline's frame, so its address tells calls apart. */
SEC("fentry")
int pg_fentry(void *ctx)
{
	trigger(ctx, &(struct hit){.request.at.sp = address_of(ctx)},
		action_in_clause(PG_ENTRY_CLAUSE));
	return 0;
}

SEC("fexit")
int pg_fexit(void *ctx)
{
	trigger(ctx, &(struct hit){.request.at.sp = address_of(ctx)},
		action_in_clause(PG_EXIT_CLAUSE));
	return 0;
}

/* A raw tracepoint costs other tracers nothing, but has no cookie: each needs its own program. */
static __always_inline void raw_trigger(void *ctx, const volatile struct pg_raw_trigger *raw)
{
	struct hit hit = {};

	if (!accept_hit(&hit))
		return;
	request_action(&hit.request, hit.cpu,
		       (union pg_action){.trigger = raw->trigger, .opens = raw->opens}, NO_CLAUSE);
	if (handle_request(ctx, &hit) && pace_later(ctx, hit.cpu, hit.now))
		exclude_pacing(&hit);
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
