/*
 * The windows of func:. A call is known by where its return address lies on the stack. Nothing on
 * that stack is ever changed, so a call can also end unseen; its window is then abandoned.
 */
#pragma once

#include "callers.bpf.h"
#include "windows.bpf.h"

/* Where glibc and musl keep SP in a jmp_buf, and where glibc keeps the key that it is hidden by. */
#define JMP_BUF_SP 48
#define POINTER_GUARD 0x30
#define POINTER_ROTATION 17
/* A frame this near to the top of a thread's own stack is taken to be on it. */
#define OWN_STACK_SPAN (1 << 20)

/* When a call last returned from each frame that may be a fiber's. */
DEFINE_MAP(pg_returns, LRU_HASH, struct pg_awaited_key, __u64, AWAITED_CAPACITY, 0);

/* The C library puts a thread's control block at the top of its stack. */
static __always_inline __u64 own_stack_top(const struct task_struct *task)
{
	return task->pid == task->tgid ? task->mm->start_stack : task->thread.fsbase;
}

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

/* A call goes on after its window has timed out, and calls within it still open none. */
static __always_inline bool is_in_call(const struct pg_thread *thread)
{
	return thread && (is_open(thread) || thread->owed_closes);
}

static __always_inline void end_call(void *ctx, struct pg_cpu *cpu, struct pg_thread *thread,
				     __u64 now, enum pg_end end)
{
	if (end == PG_END_ABANDONED)
		count_if_missed(cpu, &thread->call);
	thread->call.in_doubt = end != PG_END_CLOSE;
	window_end_own(ctx, cpu, thread, now, end);
	thread->owed_closes = 0;
}

static __always_inline __u32 parked_key(__u32 pid, __u64 frame)
{
	return KEY_PARKED | (frame + ((__u64)pid << 44)) * 0x9e3779b97f4a7c15ULL >> 35;
}

static __always_inline int end_parked(void *ctx, struct pg_cpu *cpu, __u32 key, __u64 now,
				      enum pg_end end)
{
	struct pg_thread *parked = thread_find(key);

	if (!parked)
		return 0;
	if (claim(parked, PG_IN_WINDOW)) {
		parked->call.in_doubt = end != PG_END_CLOSE;
		window_end(ctx, parked, now, end);
	}
	if (claim(parked, PG_IDLE))
		thread_delete(cpu, key);
	return 0;
}

/*
 * The thread has gone on to a call on another stack, as fibers do. The window of the call that it
 * left waits under a key of its own, unsampled, for whichever thread returns from that.
 */
static __always_inline int park_window(void *ctx, struct pg_cpu *cpu, struct pg_thread *thread,
				       __u32 thread_key, __u64 now)
{
	const __u32 key = parked_key(thread->window.pid, thread->call.frame);

	end_parked(ctx, cpu, key, now, PG_END_ABANDONED);

	struct pg_thread *parked = thread_create(cpu, key);

	if (!parked || !claim(parked, PG_IDLE))
		return 0;
	stop_counting(thread);
	if (!claim(thread, PG_IN_WINDOW)) {
		thread_delete(cpu, key);
		return 0;
	}
	account_running(thread, &thread->times, now);
	thread->since = later(thread->since, earlier(now, thread->deadline));
	thread->sample_from = PG_NEVER;
	thread->call.in_doubt = 1;
	for (int i = 0; i < PG_MAX_COUNTS; i++)
		thread->counts[i] = PG_COUNT_UNKNOWN;
	bpf_probe_read_kernel(parked, sizeof(*parked), thread);
	parked->key = key;
	if (config.has_label) {
		const struct pg_labelled_window *label = LOOKUP(pg_labels, thread_key);

		if (label)
			bpf_map_update_elem(&pg_labels, &key, label, BPF_EXIST);
	}
	publish(parked, PG_IN_WINDOW);
	publish(thread, PG_IDLE);
	want_no_samples(cpu, now);
	return 0;
}

enum pg_kinship {
	CALL_IS_OVER,
	CALL_ENCLOSES,
	CALL_IS_ELSEWHERE,
};

/* What has become of the earlier call, now that the thread is at the entry in COOKIE. */
__noinline enum pg_kinship pg_kinship(struct pg_call *earlier_call, const struct pg_position *at,
				      __u64 cookie)
{
	if (config.nesting != PG_NEST_USER_FRAME || !earlier_call || !at || earlier_call->is_over)
		return CALL_IS_OVER;

	const union pg_action entry = {.cookie = cookie};
	const struct pg_call next = call_at(at, entry);
	const __u64 frame = earlier_call->frame;

	if (next.frame == frame)
		return entry.point == PG_AT_LOOP_ENTRY &&
				       next.return_address == earlier_call->return_address &&
				       is_return_watched(earlier_call)
			       ? CALL_ENCLOSES
			       : CALL_IS_OVER;
	if (!holds_return_address(earlier_call))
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

static __always_inline const struct pg_thread *find_parked(__u32 pid, __u64 frame)
{
	const struct pg_thread *parked = thread_find(parked_key(pid, frame));

	return parked && parked->call.frame == frame && parked->window.pid == pid ? parked : NULL;
}

/* The stack pointer that longjmp() is about to restore. */
static __always_inline __u64 longjmp_target(const struct pg_position *at)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const __u64 word = read_user_word(at->first_argument + JMP_BUF_SP);

	/* A hidden pointer hardly ever looks like an address. */
	if (!(word >> 47))
		return word;
	return (word >> POINTER_ROTATION | word << (64 - POINTER_ROTATION)) ^
	       read_user_word(task->thread.fsbase + POINTER_GUARD);
}

/* The action in COOKIE is at a return, or where a longjmp or an exception drops frames. */
static __noinline int leave_frames(void *ctx, struct pg_cpu *cpu, const struct pg_position *at,
				   __u64 cookie, __u64 now)
{
	const union pg_action action = {.cookie = cookie};
	struct pg_thread *thread = thread_find(key_of(bpf_get_current_task_btf()));
	const __u64 frame = action.point == PG_AT_LONGJMP ? longjmp_target(at) - sizeof(__u64)
							  : at->sp + action.frame_offset;
	const __u64 last_return = is_return(action) ? pg_note_return(at->pid, frame, now) : 0;

	if (is_in_call(thread) && frame >= thread->call.frame &&
	    pg_on_one_stack(thread->call.frame, frame)) {
		const bool returned = frame == thread->call.frame && is_return(action) &&
				      last_return <= thread->window.start_ns &&
				      is_return_of(&thread->call, action);

		end_call(ctx, cpu, thread, now, returned ? PG_END_CLOSE : PG_END_ABANDONED);
		return 0;
	}

	const struct pg_thread *parked = find_parked(at->pid, frame);

	if (parked && is_return(action))
		end_parked(ctx, cpu, parked_key(at->pid, frame), now,
			   last_return <= parked->window.start_ns &&
					   is_return_of(&parked->call, action)
				   ? PG_END_CLOSE
				   : PG_END_ABANDONED);
	return 0;
}
