/*
 * Opens and closes perfgate's gate from your own BPF programs. Include it after vmlinux.h, if you
 * use that, and compile with -g. Load the object with `perfgate record --bpf OBJECT`, or yourself
 * after perfgate_enabler_share().
 *
 *   long perfgate_sample_control(int cpu, bool on);
 *   long perfgate_thread_open(void);
 *   long perfgate_thread_close(void);
 *
 * Each returns 0, or one of the negative errnos below.
 */
#ifndef PERFGATE_GATE_BPF_H
#define PERFGATE_GATE_BPF_H

#ifndef __VMLINUX_H__
#include <linux/bpf.h>
#include <stdbool.h>
#endif

#include <bpf/bpf_helpers.h>

#include <perfgate/gate_abi.h>

#define PERFGATE_EAGAIN (-11)	  /* nobody is listening now, and nothing has changed */
#define PERFGATE_EBUSY (-16)	  /* the switch is too contended, and nothing has changed */
#define PERFGATE_EINVAL (-22)	  /* there is no such CPU */
#define PERFGATE_ENOSPC (-28)	  /* perfgate is behind, and counts the window as lost */
#define PERFGATE_EOPNOTSUPP (-95) /* libperfgate has no windows for threads */

/* The owner replaces these with its own. They are weak, so that objects can be linked. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct perfgate_switch);
} pg_switches_v1 SEC(".maps") __weak;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct perfgate_queue);
} pg_mailbox_v1 SEC(".maps") __weak;

struct perfgate_wakeup_ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct perfgate_wakeup_ring);
} pg_kicks_v1 SEC(".maps") __weak;

/* Names with two underscores are not for callers. */
static __always_inline struct perfgate_queue *perfgate__enter(void)
{
	const __u32 cpu = bpf_get_smp_processor_id();
	struct perfgate_queue *queue = bpf_map_lookup_elem(&pg_mailbox_v1, &cpu);

	if (!queue || queue->owner == PERFGATE_OWNER_AWAY)
		return NULL;
	__sync_fetch_and_add(&queue->calls, 1);
	return queue;
}

static __always_inline bool perfgate__post(struct perfgate_queue *queue, __u64 operation,
					   __u64 subject, __u64 turn)
{
	const __u32 cpu = bpf_get_smp_processor_id();
	void *ring = bpf_map_lookup_elem(&pg_kicks_v1, &cpu);
	void *wakeup = ring ? bpf_ringbuf_reserve(ring, 0, 0) : NULL;

	if (!wakeup)
		return false;
	for (int i = 0; i < PERFGATE_REQUESTS; i++) {
		struct perfgate_request *request = &queue->requests[i];

		if (__sync_val_compare_and_swap(&request->operation, PERFGATE_REQUEST_FREE,
						PERFGATE_REQUEST_FILLING))
			continue;
		request->time = bpf_ktime_get_ns();
		request->subject = subject;
		request->turn = turn;
		__sync_lock_test_and_set(&request->operation, operation);
		bpf_ringbuf_discard(wakeup, BPF_RB_FORCE_WAKEUP);
		return true;
	}
	bpf_ringbuf_discard(wakeup, BPF_RB_FORCE_WAKEUP);
	return false;
}

struct perfgate__flip {
	struct perfgate_switch *target;
	__u64 on;
	__u64 before;
	__u64 done;
};

/* perfgate looks for this name, to learn whether an object uses the switches. */
static __attribute__((unused)) long perfgate__try_flip(__u32 attempt, struct perfgate__flip *flip)
{
	const __u64 before = *(volatile __u64 *)&flip->target->state;
	const __u64 after = perfgate_switch_step(before, (int)flip->on);

	(void)attempt;
	if (__sync_val_compare_and_swap(&flip->target->state, before, after) != before)
		return 0;
	flip->before = before;
	flip->done = 1;
	return 1;
}

/*
 * Turns sampling on or off for one CPU, or for PERFGATE_ALL_CPUS. Each of these switches counts
 * depth: it is on until it has had as many offs as ons. A CPU is sampled while its own switch or
 * the one for all is on. An off at depth 0, or an on at PERFGATE_MAX_DEPTH, changes nothing.
 */
static __always_inline long perfgate_sample_control(int cpu, bool on)
{
	const __u32 key = (__u32)cpu + 1;
	struct perfgate_queue *queue = perfgate__enter();

	if (!queue)
		return PERFGATE_EAGAIN;

	struct perfgate__flip flip = {bpf_map_lookup_elem(&pg_switches_v1, &key), on, 0, 0};

	if (!flip.target)
		return PERFGATE_EINVAL;
	bpf_loop(1 << 16, perfgate__try_flip, &flip, 0);
	if (!flip.done)
		return PERFGATE_EBUSY;
	if (queue->owner != PERFGATE_OWNER_REQUESTS ||
	    (flip.before & PERFGATE_MAX_DEPTH) != (on ? 0 : 1))
		return 0;
	if (perfgate__post(queue, on ? PERFGATE_REQUEST_SWITCH_ON : PERFGATE_REQUEST_SWITCH_OFF,
			   key, (flip.before >> PERFGATE_DEPTH_BITS) + on))
		return 0;
	__sync_fetch_and_add(&queue->dropped_switches, 1);
	return PERFGATE_ENOSPC;
}

/* perfgate looks for this name too. */
static __attribute__((noinline, unused)) long perfgate__ask_for_thread(__u64 operation)
{
	const __u64 tid = (__u32)bpf_get_current_pid_tgid();
	struct perfgate_queue *queue = perfgate__enter();

	if (!queue)
		return PERFGATE_EAGAIN;
	if (queue->owner != PERFGATE_OWNER_REQUESTS)
		return PERFGATE_EOPNOTSUPP;

	const struct perfgate_outsider *outsider = &queue->outsiders[tid % PERFGATE_OUTSIDERS];

	if ((outsider->tid == tid && bpf_ktime_get_ns() < outsider->until) ||
	    perfgate__post(queue, operation, tid, 0))
		return 0;
	__sync_fetch_and_add(operation == PERFGATE_REQUEST_THREAD_OPEN ? &queue->dropped_opens
								       : &queue->dropped_closes,
			     1);
	return PERFGATE_ENOSPC;
}

/* Opens a window for the current thread, if it is in the target. Opens nest. */
static __always_inline long perfgate_thread_open(void)
{
	return perfgate__ask_for_thread(PERFGATE_REQUEST_THREAD_OPEN);
}

/* The window ends with the close that matches its first open. */
static __always_inline long perfgate_thread_close(void)
{
	return perfgate__ask_for_thread(PERFGATE_REQUEST_THREAD_CLOSE);
}

#endif
