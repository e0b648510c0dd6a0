/*
 * The windows of func:. A call is known by its frame: the stack pointer at its entry. Nothing on
 * the stack is ever changed, so a call can also end unseen; its window is then abandoned.
 */
#pragma once

#include "source/callers.bpf.h"
#include "source/pairs.bpf.h"
#include "user_stack.bpf.h"

/* Fibers' stacks are at least this far apart. */
#define SMALLEST_STACK 8192
/* A frame this near to the top of a thread's own stack is taken to be on it. */
#define OWN_STACK_SPAN (1 << 20)

/* When a call last returned from each frame that may be a fiber's. */
DEFINE_MAP(pg_returns, LRU_HASH, struct pg_awaited_key, __u64, AWAITED_CAPACITY, 0);

/*
 * A fiber can end its call on another thread, and later end a new one on the first. Notes a return
 * from FRAME, and gives the time of the one before, or 0.
 */
__noinline __u64 pg_note_return(__u32 pid, __u64 frame, __u64 now)
{
	if (config.nesting != PG_NEST_USER_FRAME ||
	    own_stack_top(bpf_get_current_task_btf()) - frame < OWN_STACK_SPAN)
		return 0;

	const struct pg_awaited_key key = {.frame = frame, .pid = pid};
	__u64 *last = bpf_map_lookup_elem(&pg_returns, &key);

	if (last)
		return __sync_lock_test_and_set(last, now);
	bpf_map_update_elem(&pg_returns, &key, &now, BPF_ANY);
	return 0;
}

struct stack_question {
	__u64 other;
	__u64 top;
	bool on_one_stack;
};

static long inspect_stack(struct task_struct *task, struct vm_area_struct *area,
			  struct stack_question *question)
{
	question->on_one_stack = question->other >= area->vm_start &&
				 question->top >= area->vm_start && question->top < area->vm_end;
	return 0;
}

/* The size of a thread's own stack can be looked up. Fibers lie side by side in the heap. */
__noinline int pg_on_one_stack(__u64 lower, __u64 higher)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (config.nesting != PG_NEST_USER_FRAME || higher - lower < SMALLEST_STACK)
		return true;

	struct stack_question question = {
		.other = lower,
		.top = own_stack_top(task),
		/* The answer if the address space is locked just now. */
		.on_one_stack = true,
	};

	bpf_find_vma(task, higher, inspect_stack, &question, 0);
	return question.on_one_stack;
}

/*
 * A thread has left its call unseen, or is on another stack, if its stack pointer is above the
 * frame or the return address is gone. Only the current task's memory can be read.
 */
static __always_inline void check_frame(struct pg_entry *entry, struct task_struct *task,
					bool is_current)
{
	const struct pt_regs *registers = (const struct pt_regs *)bpf_task_pt_regs(task);
	struct pg_call *call = &entry->call;
	__u64 sp = 0;

	bpf_probe_read_kernel(&sp, sizeof(sp), &STACK_POINTER(registers));

	const bool is_above = sp > call->frame + CALL_PUSHED_BYTES;
	const __u64 top = own_stack_top(task);
	const bool on_own_stack = sp <= top && top - call->frame < OWN_STACK_SPAN;

	call->is_over |= is_above && (on_own_stack || sp - call->frame < SMALLEST_STACK);
	entry->window.in_doubt |= is_above || (is_current && sp <= call->frame && task->mm &&
					       !holds_return_address(call, false));
}

/* A call may be over already if no probe would have seen it return. */
static __always_inline void doubt_unwatched_call(struct pg_entry *entry)
{
	if (entry->window.start_ns < call_settings.detached_at || !is_return_watched(&entry->call))
		entry->window.in_doubt = 1;
}

/* A call goes on after its window has timed out, and calls within it still open none. */
static __always_inline bool is_in_call(const struct pg_entry *entry)
{
	return entry && (is_open(&entry->window) || entry->window.owed_closes);
}

static __always_inline void end_call(void *ctx, const struct hit *hit, struct pg_entry *entry,
				     enum pg_end end)
{
	if (end == PG_END_ABANDONED)
		count_if_missed(hit->cpu, &entry->call);
	entry->window.in_doubt = end != PG_END_CLOSE;
	end_own_window(ctx, hit, entry, end);
	entry->window.owed_closes = 0;
}

static __always_inline __u32 parked_key(__u32 pid, __u64 frame)
{
	return make_key(KEY_PARKED_CALL,
			(frame + ((__u64)pid << 44)) * GOLDEN_STEP >> (64 - KEY_ID_BITS));
}

static __always_inline struct pg_entry *find_parked(__u32 pid, __u64 frame)
{
	struct pg_entry *parked = entry_find(parked_key(pid, frame));

	return parked && parked->call.frame == frame && parked->window.pid == pid ? parked : NULL;
}

static __always_inline void end_parked(void *ctx, const struct hit *hit, __u32 key, enum pg_end end)
{
	struct pg_entry *parked = entry_find(key);

	if (!parked)
		return;
	if (claim(&parked->window, PG_OPENED))
		window_end(ctx, &parked->window, hit->now, end);
	if (claim(&parked->window, PG_IDLE))
		entry_delete(hit->cpu, key);
}

/*
 * The thread has gone on to a call on another stack, as fibers do. The window of the call that it
 * left waits under a key of its own, unsampled, for whichever thread returns from that.
 */
static __always_inline void park_call(void *ctx, const struct hit *hit, struct pg_entry *entry)
{
	struct pg_window *window = &entry->window;
	const __u32 key = parked_key(window->pid, entry->call.frame);

	end_parked(ctx, hit, key, PG_END_ABANDONED);

	struct pg_entry *parked = entry_create(hit->cpu, key);

	if (!parked || !claim(&parked->window, PG_IDLE))
		return;
	if (!thread_leave_window(&entry->thread, window)) {
		entry_delete(hit->cpu, key);
		return;
	}
	window_stop_sampling(window, hit->now);
	window->in_doubt = 1;
	for (int i = 0; i < PG_MAX_COUNTS; i++)
		window->counts[i] = PG_COUNT_UNKNOWN;
	parked->call = entry->call;
	window_move(window, &parked->window);
	want_no_samples(hit->cpu, hit->now);
}

enum pg_call_fate {
	CALL_IS_OVER,
	CALL_ENCLOSES,
	CALL_IS_ELSEWHERE,
};

/* What has become of the earlier call, now that the thread is at the entry in COOKIE. */
__noinline enum pg_call_fate pg_call_fate(struct pg_call *earlier_call,
					  const struct pg_position *at, __u64 cookie)
{
	if (config.nesting != PG_NEST_USER_FRAME || !earlier_call || !at || earlier_call->is_over)
		return CALL_IS_OVER;

	const union pg_action entry = {.cookie = cookie};
	const struct pg_call next = call_at(at, entry);
	const __u64 frame = earlier_call->frame;

	if (next.frame == frame && entry.point == PG_AT_LOOP_ENTRY &&
	    next.return_address == earlier_call->return_address && is_return_watched(earlier_call))
		return CALL_ENCLOSES;
	if (next.frame == frame || !holds_return_address(earlier_call, true))
		return CALL_IS_OVER;
	if (next.frame > frame)
		return pg_on_one_stack(frame, next.frame) ? CALL_IS_OVER : CALL_IS_ELSEWHERE;

	/* The size of a fiber's stack is not known, so recursion is followed a step at a time. */
	const __u64 deepest = frame - earlier_call->extent;

	if (next.frame >= deepest)
		return CALL_ENCLOSES;
	if (!pg_on_one_stack(next.frame, deepest))
		return CALL_IS_ELSEWHERE;
	earlier_call->extent = frame - next.frame;
	return CALL_ENCLOSES;
}

/* Returns whether the call that the thread is in encloses the new one. If not, it makes way. */
static __noinline bool call_absorbs_open(void *ctx, const struct hit *hit, struct pg_entry *entry,
					 const struct pg_position *at, __u64 cookie)
{
	if (!is_in_call(entry))
		return false;

	const enum pg_call_fate fate = pg_call_fate(&entry->call, at, cookie);

	/* An intact return address proves nothing if the return would have gone unseen. */
	if (fate == CALL_ENCLOSES && is_return_watched(&entry->call))
		return true;
	if (fate == CALL_IS_ELSEWHERE && is_open(&entry->window))
		park_call(ctx, hit, entry);
	if (is_in_call(entry))
		end_call(ctx, hit, entry, PG_END_ABANDONED);
	return false;
}

/* A call that gets no window still returns, and must not close that of an earlier one. */
static __noinline int pass_over_call(void *ctx, const struct hit *hit, const struct pg_position *at,
				     __u64 cookie)
{
	const union pg_action action = {.cookie = cookie};
	const __u64 frame = frame_at(at, action);

	if (action.point != PG_AT_LOOP_ENTRY && find_parked(at->pid, frame))
		end_parked(ctx, hit, parked_key(at->pid, frame), PG_END_ABANDONED);
	return 0;
}

/* How the call of ENTRY ends at a return from its frame, whose last was at LAST_RETURN. */
static __always_inline enum pg_end end_at_return(const struct pg_entry *entry,
						 union pg_action action, __u64 last_return)
{
	return last_return <= entry->window.start_ns && is_return_of(&entry->call, action)
		       ? PG_END_CLOSE
		       : PG_END_ABANDONED;
}

/* The action in COOKIE is at a return, or where a longjmp or an exception drops frames. */
static __noinline int leave_frames(void *ctx, const struct hit *hit, const struct pg_position *at,
				   __u64 cookie)
{
	const union pg_action action = {.cookie = cookie};
	struct pg_entry *entry = entry_find(hit->key);
	const __u64 frame =
		action.point == PG_AT_LONGJMP
			? longjmp_target(hit->task, at->first_argument) - CALL_PUSHED_BYTES
			: frame_at(at, action);
	const __u64 last_return = is_return(action) ? pg_note_return(at->pid, frame, hit->now) : 0;

	if (is_in_call(entry) && frame >= entry->call.frame &&
	    pg_on_one_stack(entry->call.frame, frame)) {
		const bool returns = frame == entry->call.frame && is_return(action);

		end_call(ctx, hit, entry,
			 returns ? end_at_return(entry, action, last_return) : PG_END_ABANDONED);
	} else if (is_return(action)) {
		const struct pg_entry *parked = find_parked(at->pid, frame);

		if (parked)
			end_parked(ctx, hit, parked_key(at->pid, frame),
				   end_at_return(parked, action, last_return));
	}
	make_room(hit);
	return 0;
}
