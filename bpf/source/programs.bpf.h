/*
 * The windows of a user's own programs: switches, and threads' windows. gate.bpf.h puts each open
 * and close in its CPU's queue, as a command, and raises the irq_work in which it is served here.
 */
#pragma once

#include <perfgate/gate_abi.h>

#include "source/pairs.bpf.h"
/* Programs on one tracepoint run in the order of their definitions, and pg_irq_work is first. */
#include "waits.bpf.h"

/* A thread that has just joined the target is overlooked for at most this long. */
#define OUTSIDER_NS 10000000
/* A command whose thread has not been back on this CPU for so long never will be. */
#define STALE_COMMAND_NS 1000000000
#define LOCK_ATTEMPTS 65536

/* Our view of a struct perfgate_switch. */
struct pg_switch_state {
	__u64 word; /* its depth and turn */
	__u64 lock;
	__u64 served_turn; /* all up to it were opened or counted; an open window is this one's */
	__u64 unused[5];
};

_Static_assert(sizeof(struct pg_switch_state) == sizeof(struct perfgate_switch), "a public layout");

DEFINE_MAP(pg_switches_v1, ARRAY, __u32, struct pg_switch_state, 1, BPF_F_MMAPABLE);
DEFINE_MAP(pg_mailbox_v1, ARRAY, __u32, struct perfgate_queue, 1, BPF_F_MMAPABLE);

static long try_lock(__u32 attempt, __u32 *index)
{
	struct pg_switch_state *state = bpf_map_lookup_elem(&pg_switches_v1, index);

	/* A success in the last round would look like a failure, so that round makes no attempt. */
	return state && attempt < LOCK_ATTEMPTS - 1 && !state->lock &&
	       !__sync_val_compare_and_swap(&state->lock, 0, 1);
}

/* Gives up rather than hang: the holder may be the code that this interrupted. */
__noinline int pg_lock_switch(__u32 index)
{
	/* Without a user's object there is no map, and Linux 6.1 checks even uncalled functions. */
	if (!config.has_user_object)
		return 0;

	return bpf_loop(LOCK_ATTEMPTS, try_lock, &index, 0) < LOCK_ATTEMPTS;
}

static __always_inline void end_switch_window(void *ctx, __u32 index, __u64 time, enum pg_end end)
{
	struct pg_entry *entry = entry_find(make_key(KEY_SWITCH, index));

	if (entry && claim(&entry->window, PG_OPENED))
		window_end(ctx, &entry->window, time, end);
}

/* It is listed under the thread that turned the switch on. */
static __noinline int open_switch_window(void *ctx, struct pg_cpu *cpu, __u32 index, __u64 time)
{
	const __u32 key = make_key(KEY_SWITCH, index);
	struct pg_entry *entry = entry_find(key) ?: entry_create(cpu, key);

	if (!entry || !claim(&entry->window, PG_IDLE)) {
		COUNT(cpu, windows_lost);
		return 0;
	}
	window_name_task(&entry->window, bpf_get_current_task_btf());
	entry->window.scope = index ? PG_SCOPE_CPU : PG_SCOPE_ALL;
	entry->window.cpu = index ? index - 1 : bpf_get_smp_processor_id();
	window_open(ctx, cpu, &entry->window, time);
	return 0;
}

/* Every turn up to TURN is over. Those that never had a window are lost. */
static __always_inline void pass_turns(void *ctx, struct pg_cpu *cpu, struct pg_switch_state *state,
				       __u32 index, __u64 turn, __u64 time, enum pg_end end)
{
	if (turn < state->served_turn)
		return;
	end_switch_window(ctx, index, time, turn == state->served_turn ? end : PG_END_ABANDONED);
	__sync_fetch_and_add(&cpu->counts.windows_lost, turn - state->served_turn);
	state->served_turn = turn;
}

/* Commands from different CPUs arrive in any order, and their turns put that right. */
static __noinline int serve_switch(void *ctx, struct pg_cpu *cpu, struct perfgate_queue *queue,
				   const struct perfgate_request *command)
{
	const bool on = command->operation == PERFGATE_REQUEST_SWITCH_ON;
	const __u32 index = command->subject;
	struct pg_switch_state *state = LOOKUP(pg_switches_v1, index);

	if (!state || !pg_lock_switch(index)) {
		__sync_fetch_and_add(&queue->dropped_switches, 1);
		return 0;
	}
	pass_turns(ctx, cpu, state, index, command->turn - on, command->time, PG_END_CLOSE);
	if (on && command->turn > state->served_turn) {
		state->served_turn = command->turn;
		if (shared.armed && triggers_decide())
			open_switch_window(ctx, cpu, index, command->time);
	}
	__sync_lock_test_and_set(&state->lock, 0);
	return 0;
}

/* Fills in HIT, and returns whether the command counts. Not inlined, to spare the stack. */
static __noinline bool accept_thread(struct hit *hit, struct perfgate_queue *queue,
				     const struct perfgate_request *command)
{
	hit->task = bpf_get_current_task_btf();

	const __u64 tid = (__u32)hit->task->pid;

	if (command->subject != tid) {
		__sync_fetch_and_add(command->operation == PERFGATE_REQUEST_THREAD_OPEN
					     ? &queue->dropped_opens
					     : &queue->dropped_closes,
				     1);
		return false;
	}
	if (!current_in_target(pid_of(hit->task))) {
		queue->outsiders[tid % PERFGATE_OUTSIDERS] =
			(struct perfgate_outsider){tid, command->time + OUTSIDER_NS};
		return false;
	}
	hit->key = key_of(hit->task);

	const struct pg_entry *entry = entry_find(hit->key);

	/* The scheduler may have accounted time past the command's. */
	hit->now = later(command->time, entry ? entry->window.since : 0);
	return shared.armed;
}

/* Returns whether a window has opened. */
static __noinline bool open_at_command(void *ctx, const struct hit *hit, struct pg_entry *entry)
{
	entry = claim_own_window(hit, entry);
	return entry && thread_open_window(ctx, hit->cpu, entry, &entry->window, hit->now);
}

static __always_inline void serve_thread(void *ctx, struct pg_cpu *cpu,
					 struct perfgate_queue *queue,
					 const struct perfgate_request *command)
{
	struct hit hit = {.cpu = cpu};

	if (!accept_thread(&hit, queue, command))
		return;
	if (command->operation == PERFGATE_REQUEST_THREAD_CLOSE) {
		pair_close(ctx, &hit, 0, false);
		return;
	}

	struct pg_entry *entry = entry_find(hit.key);

	if (entry && pair_absorbs_open(ctx, &hit, entry, 0))
		return;
	if (triggers_decide() && open_at_command(ctx, &hit, entry))
		pace_now(ctx, hit.cpu, bpf_ktime_get_ns());
}

struct command_search {
	struct perfgate_queue *queue;
	__u64 time;
	__u64 found;
};

static long consider_command(__u32 index, struct command_search *search)
{
	const struct perfgate_request *command =
		&search->queue->requests[index % PERFGATE_REQUESTS];

	if (command->operation <= PERFGATE_REQUEST_FILLING || command->time >= search->time)
		return 0;
	/* Its thread was preempted just before its own irq_work, which is still to come. */
	if (command->operation >= PERFGATE_REQUEST_THREAD_OPEN &&
	    command->subject != (__u32)bpf_get_current_pid_tgid() &&
	    bpf_ktime_get_ns() - command->time < STALE_COMMAND_NS)
		return 0;
	search->time = command->time;
	search->found = index;
	return 0;
}

/* The oldest on this CPU that can be served now, or PERFGATE_REQUESTS. */
__noinline __u32 pg_next_command(void)
{
	struct command_search search = {LOOKUP(pg_mailbox_v1, bpf_get_smp_processor_id()), PG_NEVER,
					PERFGATE_REQUESTS};

	if (search.queue)
		bpf_loop(PERFGATE_REQUESTS, consider_command, &search, 0);
	return search.found;
}

/*
 * Runs after pg_irq_work, so a thread's last wait is sent before its window ends. It serves one
 * command in each interrupt: 6.1 has no stack to spare for a loop's frame.
 */
SEC(AFTER_IRQ_WORK)
int pg_commands(__u64 *ctx)
{
	struct perfgate_queue *queue = LOOKUP(pg_mailbox_v1, bpf_get_smp_processor_id());
	struct pg_cpu *cpu = this_cpu();
	__u64 next = pg_next_command();

	barrier_var(next);
	if (!queue || !cpu || next >= PERFGATE_REQUESTS)
		return 0;

	struct perfgate_request *command = &queue->requests[next];

	COUNT(cpu, commands);
	if (command->operation <= PERFGATE_REQUEST_SWITCH_OFF)
		serve_switch(ctx, cpu, queue, command);
	else
		serve_thread(ctx, cpu, queue, command);
	command->operation = PERFGATE_REQUEST_FREE;
	if (pg_next_command() < PERFGATE_REQUESTS)
		raise_irq_work(ctx, cpu);
	return 0;
}

struct settle_walk {
	void *ctx;
};

/* For the sweep, after commands were dropped: brings one switch's window in line with its state. */
static long settle_switch(__u32 index, struct settle_walk *walk)
{
	struct pg_switch_state *state = LOOKUP(pg_switches_v1, index);
	struct pg_cpu *cpu = this_cpu();

	if (!state || !cpu || !pg_lock_switch(index))
		return 0;

	const __u64 word = *(volatile __u64 *)&state->word;
	const __u64 turn = word >> PERFGATE_DEPTH_BITS;

	if (!(word & PERFGATE_MAX_DEPTH) || turn > state->served_turn)
		pass_turns(walk->ctx, cpu, state, index, turn, shared.sweep.time, PG_END_ABANDONED);
	__sync_lock_test_and_set(&state->lock, 0);
	return 0;
}

static __always_inline void settle_switches(void *ctx)
{
	struct settle_walk walk = {ctx};

	bpf_loop(config.cpu_count + 1, settle_switch, &walk, 0);
}

/* The sweep is ending the window of a switch. An off that never comes must not wedge it. */
static __always_inline void release_switch(__u32 index)
{
	struct pg_switch_state *state =
		config.has_user_object ? LOOKUP(pg_switches_v1, index) : NULL;

	if (state)
		__sync_fetch_and_and(&state->word, ~(__u64)PERFGATE_MAX_DEPTH);
}
