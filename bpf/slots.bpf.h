/* Open windows whose scope is wider than a thread, in a table that any CPU can search. */
#pragma once

#include "maps.bpf.h"

DEFINE_MAP(pg_slots, ARRAY, __u32, struct pg_slot, PG_MAX_SLOTS, BPF_F_MMAPABLE);

/* Searching so few costs less than dropping them. */
#define SLOTS_KEPT 8
#define SLOT_BEING_DROPPED PG_NEVER

struct slot_search {
	__u64 token;
	__u64 now;
	__u64 from;
	__u32 pid;
	__u32 cpu;
	__u32 found;
};

static long try_claim(__u32 index, struct slot_search *search)
{
	struct pg_slot *slot = LOOKUP(pg_slots, index);

	if (!slot || slot->token || __sync_val_compare_and_swap(&slot->token, 0, search->token))
		return 0;
	slot->from = PG_NEVER;
	search->found = index;
	return 1;
}

static long cover_slot(__u32 attempt, struct slot_search *search)
{
	const __u32 count = shared.slot_count;

	return count > search->found ||
	       __sync_val_compare_and_swap(&shared.slot_count, count, search->found + 1) == count;
}

/* Returns the lowest free slot, now taken, or PG_MAX_SLOTS. */
__noinline __u32 pg_slot_claim(__u64 token)
{
	struct slot_search search = {.token = token, .found = PG_MAX_SLOTS};

	bpf_loop(PG_MAX_SLOTS, try_claim, &search, 0);
	if (search.found < PG_MAX_SLOTS)
		bpf_loop(PG_MAX_SLOTS, cover_slot, &search, 0);
	return search.found;
}

/* It holds the slot meanwhile, or a window could take one that is no longer searched. */
static long drop_last_slot(__u32 attempt, void *unused)
{
	const __u32 count = shared.slot_count;
	struct pg_slot *slot = count > SLOTS_KEPT ? LOOKUP(pg_slots, count - 1) : NULL;

	if (!slot || slot->token ||
	    __sync_val_compare_and_swap(&slot->token, 0, SLOT_BEING_DROPPED))
		return 1;
	__sync_val_compare_and_swap(&shared.slot_count, count, count - 1);
	__sync_lock_test_and_set(&slot->token, 0);
	return 0;
}

/* Every search reads all slots up to the last in use, so a burst must leave none behind. */
__noinline int pg_slots_trim(void)
{
	if (shared.slot_count > SLOTS_KEPT)
		bpf_loop(PG_MAX_SLOTS, drop_last_slot, NULL, 0);
	return 0;
}

static long consider_slot(__u32 index, struct slot_search *search)
{
	const struct pg_slot *slot = LOOKUP(pg_slots, index);

	if (!slot || !slot->token || slot->from >= search->from || slot->until <= search->now)
		return 0;
	if ((slot->scope == PG_SCOPE_PROCESS && slot->pid != search->pid) ||
	    (slot->scope == PG_SCOPE_CPU && slot->cpu != search->cpu))
		return 0;
	search->from = slot->from;
	search->found = index;
	return 0;
}

__noinline __u32 pg_slot_oldest(__u32 pid, __u32 cpu, __u64 now)
{
	struct slot_search search = {
		.now = now, .from = PG_NEVER, .pid = pid, .cpu = cpu, .found = PG_MAX_SLOTS};

	bpf_loop(shared.slot_count, consider_slot, &search, 0);
	return search.found;
}

/* The window that is first to admit process PID on CPU; that may be later than NOW. */
static __always_inline struct pg_slot *slot_oldest(__u32 pid, __u32 cpu, __u64 now)
{
	return shared.slot_count ? LOOKUP(pg_slots, pg_slot_oldest(pid, cpu, now)) : NULL;
}
