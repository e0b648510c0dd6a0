/* Serving what a user's own programs ask for through gate.bpf.h. */
#pragma once

#include <perfgate/gate_abi.h>

#include "triggers.bpf.h"

/* A thread that has just joined the target is overlooked for at most this long. */
#define OUTSIDER_NS 10000000
/* A request whose thread has not been back on this CPU for so long never will be. */
#define STALE_REQUEST_NS 1000000000
#define LOCK_ATTEMPTS 65536

/* Our view of a struct perfgate_switch. */
struct pg_lever {
	__u64 state;
	__u64 lock;
	__u64 served_turn; /* all up to it were opened or counted; an open window is this one's */
	__u64 unused[5];
};

_Static_assert(sizeof(struct pg_lever) == sizeof(struct perfgate_switch), "a public layout");

DEFINE_MAP(pg_switches_v1, ARRAY, __u32, struct pg_lever, 1, BPF_F_MMAPABLE);
DEFINE_MAP(pg_mailbox_v1, ARRAY, __u32, struct perfgate_queue, 1, BPF_F_MMAPABLE);

static long try_lock(__u32 attempt, __u32 *key)
{
	struct pg_lever *lever = bpf_map_lookup_elem(&pg_switches_v1, key);

	/* A success in the last round would look like a failure, so that round makes no attempt. */
	return lever && attempt < LOCK_ATTEMPTS - 1 && !lever->lock &&
	       !__sync_val_compare_and_swap(&lever->lock, 0, 1);
}

/* Gives up rather than hang: the holder may be the code that this interrupted. */
__noinline int pg_lock_switch(__u32 key)
{
	/* Without requests there is no map, and Linux 6.1 checks even uncalled functions. */
	if (!config.has_user_object)
		return 0;

	return bpf_loop(LOCK_ATTEMPTS, try_lock, &key, 0) < LOCK_ATTEMPTS;
}

static __always_inline void end_switch_window(void *ctx, __u32 key, __u64 time, enum pg_end end)
{
	struct pg_thread *thread = thread_find(KEY_SWITCH + key);

	if (thread && claim(thread, PG_IN_WINDOW))
		window_end(ctx, thread, time, end);
}

static __noinline int open_switch_window(void *ctx, struct pg_cpu *cpu, __u32 key, __u64 time)
{
	struct pg_thread *thread =
		thread_find(KEY_SWITCH + key) ?: thread_create(cpu, KEY_SWITCH + key);

	if (!thread || thread->window.open != PG_IDLE) {
		COUNT(cpu, windows_lost);
		return 0;
	}

	struct task_struct *task = bpf_get_current_task_btf();

	/* It is listed under the thread that turned the switch on. */
	thread->window.pid = pid_of(task);
	thread->window.tid = tid_of(task);
	bpf_get_current_comm(thread->window.comm, sizeof(thread->window.comm));
	window_open_ownerless(ctx, cpu, KEY_SWITCH + key, key ? PG_SCOPE_CPU : PG_SCOPE_ALL,
			      key ? key - 1 : bpf_get_smp_processor_id(), time);
	return 0;
}

/* Every turn up to TURN is over. Those that never had a window are lost. */
static __always_inline void pass_turns(void *ctx, struct pg_cpu *cpu, struct pg_lever *lever,
				       __u32 key, __u64 turn, __u64 time, enum pg_end end)
{
	if (turn < lever->served_turn)
		return;
	end_switch_window(ctx, key, time, turn == lever->served_turn ? end : PG_END_ABANDONED);
	__sync_fetch_and_add(&cpu->counts.windows_lost, turn - lever->served_turn);
	lever->served_turn = turn;
}

/* Requests from different CPUs arrive in any order, and their turns put that right. */
static __noinline int serve_switch(void *ctx, struct pg_cpu *cpu, struct perfgate_queue *mailbox,
				   const struct perfgate_request *request)
{
	const bool on = request->operation == PERFGATE_REQUEST_SWITCH_ON;
	const __u32 key = request->subject;
	struct pg_lever *lever = LOOKUP(pg_switches_v1, key);

	if (!lever || !pg_lock_switch(key)) {
		__sync_fetch_and_add(&mailbox->dropped_switches, 1);
		return 0;
	}
	pass_turns(ctx, cpu, lever, key, request->turn - on, request->time, PG_END_CLOSE);
	if (on && request->turn > lever->served_turn) {
		lever->served_turn = request->turn;
		if (shared.armed && triggers_decide())
			open_switch_window(ctx, cpu, key, request->time);
	}
	__sync_lock_test_and_set(&lever->lock, 0);
	return 0;
}

/* Fills in HIT, and returns whether the request counts. Not inlined, to spare the stack. */
static __noinline bool accept_thread(struct hit *hit, struct perfgate_queue *mailbox,
				     const struct perfgate_request *request)
{
	hit->task = bpf_get_current_task_btf();

	const __u64 tid = (__u32)hit->task->pid;

	if (request->subject != tid) {
		__sync_fetch_and_add(request->operation == PERFGATE_REQUEST_THREAD_OPEN
					     ? &mailbox->dropped_opens
					     : &mailbox->dropped_closes,
				     1);
		return false;
	}
	if (!current_in_target(pid_of(hit->task))) {
		mailbox->outsiders[tid % PERFGATE_OUTSIDERS] =
			(struct perfgate_outsider){tid, request->time + OUTSIDER_NS};
		return false;
	}
	hit->key = key_of(hit->task);

	const struct pg_thread *thread = thread_find(hit->key);

	/* The scheduler may have accounted time past the request's. */
	hit->now = later(request->time, thread ? thread->since : 0);
	return shared.armed;
}

static __always_inline void serve_thread(void *ctx, struct pg_cpu *cpu,
					 struct perfgate_queue *mailbox,
					 const struct perfgate_request *request)
{
	struct hit hit = {.cpu = cpu};

	if (!accept_thread(&hit, mailbox, request))
		return;
	if (request->operation == PERFGATE_REQUEST_THREAD_CLOSE)
		handle_close(ctx, &hit);
	else if (handle_open(ctx, &hit))
		pace_now(ctx, hit.cpu, bpf_ktime_get_ns());
}

struct request_search {
	struct perfgate_queue *mailbox;
	__u64 time;
	__u64 found;
};

static long consider_request(__u32 index, struct request_search *search)
{
	const struct perfgate_request *request =
		&search->mailbox->requests[index % PERFGATE_REQUESTS];

	if (request->operation <= PERFGATE_REQUEST_FILLING || request->time >= search->time)
		return 0;
	/* Its thread was preempted just before its own kick, which is still to come. */
	if (request->operation >= PERFGATE_REQUEST_THREAD_OPEN &&
	    request->subject != (__u32)bpf_get_current_pid_tgid() &&
	    bpf_ktime_get_ns() - request->time < STALE_REQUEST_NS)
		return 0;
	search->time = request->time;
	search->found = index;
	return 0;
}

/* The oldest on this CPU that can be served now, or PERFGATE_REQUESTS. */
__noinline __u32 pg_next_request(void)
{
	struct request_search search = {LOOKUP(pg_mailbox_v1, bpf_get_smp_processor_id()), PG_NEVER,
					PERFGATE_REQUESTS};

	if (search.mailbox)
		bpf_loop(PERFGATE_REQUESTS, consider_request, &search, 0);
	return search.found;
}

/*
 * Runs after pg_irq_work, so a thread's last wait is sent before its window ends. It serves one
 * request in each interrupt: 6.1 has no stack to spare for a loop's frame.
 */
SEC("tp_btf/irq_work_exit")
int pg_commands(__u64 *ctx)
{
	struct perfgate_queue *mailbox = LOOKUP(pg_mailbox_v1, bpf_get_smp_processor_id());
	struct pg_cpu *cpu = this_cpu();
	__u64 index = pg_next_request();

	barrier_var(index);
	if (!mailbox || !cpu || index >= PERFGATE_REQUESTS)
		return 0;

	struct perfgate_request *request = &mailbox->requests[index];

	COUNT(cpu, commands);
	if (request->operation <= PERFGATE_REQUEST_SWITCH_OFF)
		serve_switch(ctx, cpu, mailbox, request);
	else
		serve_thread(ctx, cpu, mailbox, request);
	request->operation = PERFGATE_REQUEST_FREE;
	if (pg_next_request() < PERFGATE_REQUESTS)
		kick(ctx, cpu);
	return 0;
}

struct settle_walk {
	void *ctx;
};

/* For the sweep, after requests were dropped: brings one switch's window in line with its state. */
static long settle_switch(__u32 key, struct settle_walk *walk)
{
	struct pg_lever *lever = LOOKUP(pg_switches_v1, key);
	struct pg_cpu *cpu = this_cpu();

	if (!lever || !cpu || !pg_lock_switch(key))
		return 0;

	const __u64 state = *(volatile __u64 *)&lever->state;
	const __u64 turn = state >> PERFGATE_DEPTH_BITS;

	if (!(state & PERFGATE_MAX_DEPTH) || turn > lever->served_turn)
		pass_turns(walk->ctx, cpu, lever, key, turn, shared.sweep.time, PG_END_ABANDONED);
	__sync_lock_test_and_set(&lever->lock, 0);
	return 0;
}

static __always_inline void settle_switches(void *ctx)
{
	struct settle_walk walk = {ctx};

	if (config.has_user_object && shared.sweep.settle_switches)
		bpf_loop(config.cpu_count + 1, settle_switch, &walk, 0);
}

/* The sweep is ending the window under KEY. An off that never comes must not wedge its switch. */
static __always_inline void release_switch(__u32 key)
{
	struct pg_lever *lever =
		config.has_user_object ? LOOKUP(pg_switches_v1, key - KEY_SWITCH) : NULL;

	if (lever)
		__sync_fetch_and_and(&lever->state, ~(__u64)PERFGATE_MAX_DEPTH);
}
