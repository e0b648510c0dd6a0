/* Return addresses: reading them, telling the loader of new ones, and awaiting them. */
#pragma once

#include "maps.bpf.h"
#include "returns.bpf.h"
#include "sampler.bpf.h"

#define CALLER_CAPACITY 4096
#define AWAITED_CAPACITY 8192

struct pg_awaited_key {
	__u64 frame;
	__u32 pid;
	__u32 trigger;
};

struct pg_call_settings call_settings;

/* The epoch from which each return address has had a probe, or PG_NO_EPOCH. */
DEFINE_MAP(pg_callers, LRU_HASH, __u64, __u32, CALLER_CAPACITY, 0);
/* The calls whose return is to fire a uretprobe: trigger. */
DEFINE_MAP(pg_awaited, LRU_HASH, struct pg_awaited_key, struct pg_call, AWAITED_CAPACITY, 0);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 16384);
} pg_new_callers MAP_SECTION;

/* The registers at a probe in user code. */
struct pg_position {
	__u64 sp;
	__u64 ip;
	__u64 flags;
	__u64 first_argument;
	__u32 pid;
};

/* Whether the current thread still has it. At another call's entry, a link register is that one's.
 */
static __always_inline bool holds_return_address(const struct pg_call *call, bool at_entry)
{
	return keeps_return_address(call->frame, call->return_address,
				    trampoline_of(bpf_get_current_task_btf()), at_entry);
}

static __always_inline bool is_entry(union pg_action action)
{
	return action.point >= PG_AT_ENTRY && action.point <= PG_AT_CALL;
}

static __always_inline bool is_return(union pg_action action)
{
	return action.point >= PG_AT_EXIT && action.point <= PG_AT_RETURN_SITE;
}

/* Where the return address lies. */
static __always_inline __u64 frame_at(const struct pg_position *at, union pg_action action)
{
	return at->sp + action.frame_offset;
}

static __always_inline struct pg_call call_at(const struct pg_position *at, union pg_action entry)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pg_call call = {.frame = frame_at(at, entry)};

	call.return_address = entry.point == PG_AT_CALL ? at->ip + DIRECT_CALL_BYTES
							: return_address_at_entry(call.frame);
	if (call.return_address && call.return_address == trampoline_of(task))
		call.return_address = BPF_CORE_READ(task, utask, return_instances, orig_ret_vaddr);
	return call;
}

/* Notes what will see CALL return, and asks for a probe where nothing does yet. */
__noinline int pg_watch_return(const struct pg_position *at, __u64 cookie, struct pg_call *call)
{
	const union pg_action entry = {.cookie = cookie};
	struct pg_cpu *cpu = this_cpu();

	if (!config.follows_calls || !at || !call || !cpu || !entry.tag)
		return 0;

	/* A distance is the same in every process, as long as both ends are in one file. */
	struct pg_new_caller caller = {
		.key = (call->return_address - at->ip) << 16 | entry.tag,
		.entry = at->ip,
		.return_address = call->return_address,
		.pid = at->pid,
		.tag = entry.tag,
	};
	const __u32 epoch = entry.callers_known ? 0 : PG_NO_EPOCH;

	cpu->calls.calls++;
	call->epoch = call_settings.epoch;
	if (entry.leaves || !call_settings.exits_attached)
		call->caller = caller.key;
	if (!bpf_map_lookup_elem(&pg_callers, &caller.key) &&
	    !bpf_map_update_elem(&pg_callers, &caller.key, &epoch, BPF_NOEXIST) &&
	    bpf_ringbuf_output(&pg_new_callers, &caller, sizeof(caller), 0))
		bpf_map_delete_elem(&pg_callers, &caller.key);
	return 0;
}

/* The loader chooses between exits and return sites by what they cost. */
static __always_inline void count_return_hit(struct pg_cpu *cpu, union pg_action action)
{
	const __u32 mask = call_settings.review_mask;
	struct pg_new_caller review = {};

	cpu->calls.stepped_return_hits += action.stepped;
	if (!(++cpu->calls.return_hits & mask) && mask)
		bpf_ringbuf_output(&pg_new_callers, &review, sizeof(review), 0);
}

/* Whether a hit at the frame of CALL is its return. */
static __always_inline bool is_return_of(const struct pg_call *call, union pg_action action)
{
	return holds_return_address(call, false) &&
	       (action.point != PG_AT_RETURN_SITE || !call->caller || action.tag <= call->epoch);
}

/* Whether a probe would have seen the call return, had it done so. */
static __always_inline bool is_return_watched(const struct pg_call *call)
{
	const __u64 key = call->caller;

	if (!key)
		return true;

	const __u32 *epoch = bpf_map_lookup_elem(&pg_callers, &key);

	return epoch && *epoch <= call->epoch;
}

/* CALL is over, and its return was not seen. */
static __always_inline void count_if_missed(struct pg_cpu *cpu, const struct pg_call *call)
{
	if (!is_return_watched(call))
		__sync_fetch_and_add(&cpu->calls.returns_missed, 1);
}

/*
 * Whether the trigger of ACTION fires at this hit. A uretprobe: whose return is in code that other
 * calls reach too is armed at the entry, and fires once.
 */
__noinline int pg_action_fires(const struct pg_position *at, __u64 cookie)
{
	const union pg_action action = {.cookie = cookie};
	struct pg_cpu *cpu = this_cpu();

	if (!at || !cpu)
		return false;
	if (config.follows_calls && is_return(action))
		count_return_hit(cpu, action);
	if (action.guard && !condition_holds(action.guard, at->flags))
		return false;
	if (!config.follows_calls || config.nesting == PG_NEST_USER_FRAME ||
	    action.point == PG_AT_PROBE)
		return true;

	const struct pg_awaited_key key = {frame_at(at, action), at->pid, action.trigger};
	const struct pg_call *awaited = bpf_map_lookup_elem(&pg_awaited, &key);
	const bool fires = action.point == PG_AT_EXIT ||
			   (awaited && is_return(action) && is_return_of(awaited, action));

	if (awaited && !fires)
		count_if_missed(cpu, awaited);
	if (is_entry(action)) {
		struct pg_call call = call_at(at, action);

		pg_watch_return(at, cookie, &call);
		bpf_map_update_elem(&pg_awaited, &key, &call, BPF_ANY);
	} else if (awaited) {
		bpf_map_delete_elem(&pg_awaited, &key);
	}
	return fires;
}
