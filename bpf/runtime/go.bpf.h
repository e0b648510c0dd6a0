/*
 * Go's scheduler has no cheap place to probe. So the goroutines of open windows are watched: each
 * stack that is taken in their process also brings a look at them.
 */
#pragma once

#include "runtime/processes.bpf.h"

#define WATCHED_GOROUTINES 4096
#define WATCH_ATTEMPTS 8
/* A stack's share of the work. The next goes on where it stopped. */
#define LOOKS_AT_ONCE 64
/* A goroutine may have run and parked again at the same depth. */
#define WALK_AGAIN_NS 1000000

struct watched_goroutine {
	__u64 address; /* 0: free */
	__u32 pid;
	__u32 is_locked;
	__u64 looked_at;
	__u64 walked_at;
	__u64 place; /* its state and its stack pointer */
	__u64 hash;  /* of what was last sent */
};

struct watched_goroutines {
	__u64 used[WATCHED_GOROUTINES / 64];
	__u64 next_word;
	struct watched_goroutine all[WATCHED_GOROUTINES];
};

DEFINE_MAP(pg_goroutines, ARRAY, __u32, struct watched_goroutines, 1, 0);

/* NULL in a rule whose windows are threads'. */
static __always_inline struct watched_goroutines *watch_table(void)
{
	return config.threadless ? LOOKUP(pg_goroutines, 0) : NULL;
}

struct go_walk {
	struct pg_runtime_copy copy;
	struct pg_go go;
	__u32 pid;
	__u32 looks;
	__u64 now;

	/* The goroutine that is being saved, which takes up the copy as far as `end`. */
	struct pg_saved_goroutine saved;
	__u64 end;
	__u64 fp;
	__u64 stack_top;
	__u64 hash;
};

/* The runtime's own account of what the current thread runs: a goroutine, or its own g0. */
static __always_inline __u64 current_g(void)
{
	return read_user_word(thread_pointer(bpf_get_current_task_btf()) + GO_THREAD_SLOT);
}

/* The goroutine that the thread of G runs, even if it is on another stack for now; or 0. */
static __always_inline __u64 goroutine_of(const struct pg_go *go, __u64 g)
{
	const __u64 thread = g ? read_user_word(g + GO_THREAD) : 0;

	return thread ? read_user_word(thread + go->current) : 0;
}

/* That of the current thread, or 0. */
__noinline __u64 pg_current_goroutine(__u32 pid)
{
	const struct pg_runtime *runtime = runtime_of(pid);

	return runtime && runtime->kind == PG_RUNTIME_GO ? goroutine_of(&runtime->go, current_g())
							 : 0;
}

/* Returns a ticket for goroutine_unwatch(), or 0 if there is no room. */
__noinline __u32 pg_watch_goroutine(__u32 pid, __u64 address, __u64 now)
{
	struct watched_goroutines *table = watch_table();

	for (__u32 attempt = 0; table && attempt < WATCH_ATTEMPTS; attempt++) {
		const __u32 index = (pg_goroutine_id(pid, address) + attempt) % WATCHED_GOROUTINES;
		struct watched_goroutine *slot = &table->all[index];

		if (__sync_val_compare_and_swap(&slot->address, 0, address))
			continue;
		slot->pid = pid;
		slot->looked_at = now;
		slot->place = 0;
		slot->hash = 0;
		__sync_fetch_and_or(&table->used[index / 64], 1ULL << index % 64);
		return index + 1;
	}
	return 0;
}

__noinline int pg_unwatch_goroutine(__u32 ticket)
{
	struct watched_goroutines *table = watch_table();
	const __u32 index = (ticket - 1) % WATCHED_GOROUTINES;

	if (!table)
		return 0;
	__sync_fetch_and_and(&table->used[index / 64], ~(1ULL << index % 64));
	table->all[index].address = 0;
	return 0;
}

/* The current thread's goroutine has left a mark, so its next park is news even in the same place.
 */
__noinline __u32 pg_note_goroutine_ran(__u32 pid)
{
	struct watched_goroutines *table = watch_table();
	const __u64 address = pg_current_goroutine(pid);
	const __u32 id = address ? pg_goroutine_id(pid, address) : 0;

	for (__u32 attempt = 0; table && id && attempt < WATCH_ATTEMPTS; attempt++) {
		struct watched_goroutine *slot = &table->all[(id + attempt) % WATCHED_GOROUTINES];

		if (slot->address == address) {
			slot->place = 0;
			slot->hash = 0;
		}
	}
	return id;
}

static long save_caller(__u32 step, struct go_walk **pointer)
{
	struct go_walk *walk = *pointer;
	__u64 end = walk->end;
	__u64 frame[2];

	barrier_var(end);
	if (end > sizeof(walk->copy.bytes) - sizeof(frame[1]) || !walk->fp ||
	    walk->fp >= walk->stack_top ||
	    bpf_probe_read_user(frame, sizeof(frame), (void *)walk->fp))
		return 1;
	*(__u64 *)&walk->copy.bytes[end] = frame[1];
	walk->end = end + sizeof(frame[1]);
	walk->saved.count++;
	walk->hash = (walk->hash ^ frame[1]) * 0x9e3779b97f4a7c15ULL;
	walk->fp = frame[0] > walk->fp ? frame[0] : 0;
	return 0;
}

/* Writes `saved` after the copy, with the stack that G has saved, if G is not 0. */
__noinline int pg_save_goroutine(struct go_walk *walk, __u64 g)
{
	if (!walk)
		return false;

	struct pg_saved_goroutine *saved = &walk->saved;
	__u64 size = walk->copy.size;

	walk->end = size + sizeof(*saved);
	saved->ip = g ? read_user_word(g + GO_SAVED_IP) : 0;
	saved->top = g ? read_user_word(read_user_word(g + GO_SAVED_SP)) : 0;
	saved->count = 0;
	walk->hash = (saved->ip ^ saved->state) + 1;
	if (g) {
		struct go_walk *pointer = walk;

		walk->fp = read_user_word(g + walk->go.saved_fp);
		walk->stack_top = read_user_word(g + GO_STACK_TOP);
		bpf_loop(GO_MAX_CALLERS, save_caller, &pointer, 0);
	}
	barrier_var(size);
	if (size > sizeof(walk->copy.bytes) - sizeof(*saved) - GO_MAX_CALLERS * sizeof(__u64))
		return false;
	*(struct pg_saved_goroutine *)&walk->copy.bytes[size] = *saved;
	return true;
}

static __always_inline enum pg_goroutine_state state_of(const struct go_walk *walk, __u64 g)
{
	return pg_goroutine_state(read_user_word(g + GO_THREAD),
				  read_user_word(g + walk->go.status));
}

static __always_inline void look_at(struct go_walk *walk, struct watched_goroutine *slot, __u64 g)
{
	const enum pg_goroutine_state state = state_of(walk, g);
	const __u64 sp = state == PG_GOROUTINE_ON_THREAD ? 0 : read_user_word(g + GO_SAVED_SP);
	const __u64 place = sp + state + 1;
	const bool seems_still = place == slot->place;

	if (seems_still && (!sp || walk->now - slot->walked_at < WALK_AGAIN_NS)) {
		slot->looked_at = walk->now;
		return;
	}
	walk->saved.goroutine = pg_goroutine_id(walk->pid, g);
	walk->saved.state = state;
	walk->saved.previous_look = seems_still ? slot->walked_at : slot->looked_at;
	/* Another CPU may have run it meanwhile. */
	if (!pg_save_goroutine(walk, sp ? g : 0) ||
	    (sp && (state_of(walk, g) != state || read_user_word(g + GO_SAVED_SP) != sp)))
		return;
	if (walk->hash != slot->hash)
		walk->copy.size = walk->end;
	slot->hash = walk->hash;
	slot->place = place;
	slot->looked_at = walk->now;
	slot->walked_at = walk->now;
}

__noinline int pg_look_at_goroutine(struct go_walk *walk, __u32 index)
{
	struct watched_goroutines *table = watch_table();

	if (!table || !walk)
		return 0;

	struct watched_goroutine *slot = &table->all[index % WATCHED_GOROUTINES];
	const __u64 g = slot->address;

	if (!g || slot->pid != walk->pid || slot->looked_at > walk->now ||
	    __sync_lock_test_and_set(&slot->is_locked, 1))
		return 0;
	look_at(walk, slot, g);
	slot->is_locked = 0;
	walk->looks++;
	return 0;
}

struct look_round {
	struct go_walk *walk;
	struct watched_goroutines *table;
	__u64 bits; /* those of `word` that are left */
	__u32 word;
	__u32 words_left;
};

/* One step takes the next word of the bitmap that is not 0, or the next bit of this one. */
static long look_further(__u32 step, struct look_round *round)
{
	for (int skipped = 0; skipped < 8 && !round->bits; skipped++) {
		if (!round->words_left || round->walk->looks >= LOOKS_AT_ONCE)
			return 1;
		round->words_left--;
		round->word = (round->word + 1) % (WATCHED_GOROUTINES / 64);
		round->bits = round->table->used[round->word];
	}

	const __u64 lowest = round->bits & -round->bits;

	if (lowest)
		pg_look_at_goroutine(round->walk,
				     round->word * 64 + __builtin_popcountll(lowest - 1));
	round->bits ^= lowest;
	return 0;
}

/* Fills the copy, and returns the id of the current thread's goroutine. */
static __always_inline __u32 go_copy(struct go_walk *walk, const struct pg_go *go, __u32 pid,
				     bool looks)
{
	const __u64 g = current_g();
	const __u64 goroutine = goroutine_of(go, g);
	const __u32 id = goroutine ? pg_goroutine_id(pid, goroutine) : PG_NO_GOROUTINE;
	struct look_round round = {walk, watch_table(), .words_left = WATCHED_GOROUTINES / 64};

	walk->go = *go;
	walk->pid = pid;
	walk->looks = 0;
	walk->now = bpf_ktime_get_ns();
	walk->copy.size = 0;
	walk->saved = (struct pg_saved_goroutine){.goroutine = id};
	pg_save_goroutine(walk, goroutine != g ? goroutine : 0);
	walk->copy.size = walk->end;
	if (looks && round.table) {
		round.word = round.table->next_word;
		bpf_loop(WATCHED_GOROUTINES, look_further, &round, 0);
		round.table->next_word = round.word;
	}
	return id;
}
