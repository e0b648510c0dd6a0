/*
 * Go's scheduler has no cheap place to probe. So the goroutines of open windows are watched: each
 * stack that is taken in their process also brings a look at them.
 */
#pragma once

#include "runtime/go_walk.h"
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
	__u64 used[WATCHED_GOROUTINES / 64]; /* since a look last found the slot free */
	__u64 next_word;
	struct watched_goroutine all[WATCHED_GOROUTINES];
};

DEFINE_MAP(pg_goroutines, ARRAY, __u32, struct watched_goroutines, 1, 0);

/* Whether any has ever been, so that other targets pay nothing for Go. */
__u32 watches_goroutines;

/* NULL in a rule whose windows are threads'. */
static __always_inline struct watched_goroutines *watch_table(void)
{
	return config.threadless ? LOOKUP(pg_goroutines, 0) : NULL;
}

struct go_copy {
	struct pg_runtime_copy copy;
	__u32 pid;
	__u32 looks;
	__u64 now;

	/* The goroutine that is being saved, which takes up the copy as far as `end`. */
	struct go_walk walk;
	__u64 end;
	__u64 hash;
};

static inline void go_read(const struct go_walk *walk, void *out, __u32 size, __u64 address)
{
	bpf_probe_read_user(out, size, (void *)address);
}

/* Whether G has a thread, whose own goroutine has that thread too. */
static __always_inline bool is_running_g(__u64 g)
{
	const __u64 thread = read_user_word(g + GO_THREAD);

	return thread &&
	       read_user_word(read_user_word(thread + GO_THREADS_OWN) + GO_THREAD) == thread;
}

/* The runtime's own account of what the current thread runs: a goroutine, or its own g0. */
static __always_inline __u64 current_g(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (GO_THREAD_SLOT_IS_SURE)
		return read_user_word(thread_pointer(task) + GO_THREAD_SLOT);

	/* C code may use the register for something else. */
	__u64 g = GO_REGISTER((struct pt_regs *)bpf_task_pt_regs(task));

	if (is_running_g(g))
		return g;
	g = read_user_word(thread_pointer(task) + GO_THREAD_SLOT);
	return is_running_g(g) ? g : 0;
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

/*
 * The same in a system call, as each fast request asks twice. Go's code keeps its goroutine in a
 * register, which spares reading memory; C's need not. KNOWN is a goroutine of the process, or 0.
 */
__noinline __u64 pg_calling_goroutine(__u32 pid, __u64 known)
{
	const struct pg_runtime *runtime = known ? NULL : runtime_of(pid);

	if (!known && (!runtime || runtime->kind != PG_RUNTIME_GO))
		return 0;

	const __u64 held =
		GO_REGISTER((struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf()));

	return held && (held == known || held == current_g()) ? held : pg_current_goroutine(pid);
}

/* Returns a ticket for pg_unwatch_goroutine(), or 0 if there is no room. */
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
		if (!watches_goroutines)
			watches_goroutines = 1;
		if (!(table->used[index / 64] >> index % 64 & 1))
			__sync_fetch_and_or(&table->used[index / 64], 1ULL << index % 64);
		return index + 1;
	}
	return 0;
}

__noinline int pg_unwatch_goroutine(__u32 ticket)
{
	struct watched_goroutines *table = watch_table();

	if (table)
		table->all[(ticket - 1) % WATCHED_GOROUTINES].address = 0;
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

static long save_caller(__u32 step, struct go_copy **pointer)
{
	struct go_copy *go = *pointer;
	__u64 end = go->end;

	barrier_var(end);
	if (end > sizeof(go->copy.bytes) - sizeof(__u64))
		return 1;

	const __u64 caller = go_next_caller(&go->walk);

	if (!caller)
		return 1;
	*(__u64 *)&go->copy.bytes[end] = caller;
	go->end = end + sizeof(caller);
	go->hash = (go->hash ^ caller) * 0x9e3779b97f4a7c15ULL;
	return 0;
}

/* Writes the walk's `saved` after the copy, with the stack of G. SP is as for go_begin(). */
__noinline int pg_save_goroutine(struct go_copy *go, __u64 g, __u64 sp)
{
	if (!go)
		return false;

	struct pg_saved_goroutine *saved = &go->walk.saved;
	struct go_copy *pointer = go;
	__u64 size = go->copy.size;

	go_begin(&go->walk, g, sp);
	go->end = size + sizeof(*saved);
	go->hash = (saved->ip ^ saved->state) + 1;
	if (sp)
		bpf_loop(GO_MAX_CALLERS, save_caller, &pointer, 0);
	go->hash += saved->subject;
	barrier_var(size);
	if (size > sizeof(go->copy.bytes) - sizeof(*saved) - GO_MAX_CALLERS * sizeof(__u64))
		return false;
	*(struct pg_saved_goroutine *)&go->copy.bytes[size] = *saved;
	return true;
}

static __always_inline void look_at(struct go_copy *go, struct watched_goroutine *slot, __u64 g)
{
	struct go_walk *walk = &go->walk;
	const enum pg_goroutine_state state = go_state(walk, g);
	const __u64 sp = state == PG_GOROUTINE_ON_THREAD ? 0 : go_word(walk, g + GO_SAVED_SP);
	const __u64 place = sp + state + 1;
	const bool seems_still = place == slot->place;

	if (seems_still && (!sp || go->now - slot->walked_at < WALK_AGAIN_NS)) {
		slot->looked_at = go->now;
		return;
	}
	walk->saved.goroutine = pg_goroutine_id(go->pid, g);
	walk->saved.state = state;
	walk->saved.previous_look = seems_still ? slot->walked_at : slot->looked_at;
	if (!pg_save_goroutine(go, g, sp) || (sp && !go_has_stayed(walk, g, sp)))
		return;
	if (go->hash != slot->hash)
		go->copy.size = go->end;
	slot->hash = go->hash;
	slot->place = place;
	slot->looked_at = go->now;
	slot->walked_at = go->now;
}

/* Left to a look, since each fast request would pay for it. The slot may be taken meanwhile. */
static __always_inline void note_as_free(struct watched_goroutines *table, __u64 index)
{
	__sync_fetch_and_and(&table->used[index / 64], ~(1ULL << index % 64));
	if (*(volatile __u64 *)&table->all[index].address)
		__sync_fetch_and_or(&table->used[index / 64], 1ULL << index % 64);
}

__noinline int pg_look_at_goroutine(struct go_copy *go, __u64 index)
{
	struct watched_goroutines *table = watch_table();

	if (!table || !go || index >= WATCHED_GOROUTINES)
		return 0;

	struct watched_goroutine *slot = &table->all[index];
	const __u64 g = slot->address;

	if (!g)
		note_as_free(table, index);
	if (!g || slot->pid != go->pid || slot->looked_at > go->now ||
	    __sync_lock_test_and_set(&slot->is_locked, 1))
		return 0;
	look_at(go, slot, g);
	slot->is_locked = 0;
	go->looks++;
	return 0;
}

struct look_round {
	struct go_copy *go;
	struct watched_goroutines *table;
	__u64 bits; /* those of `word` that are left */
	__u32 word;
	__u32 words_left;
};

/* One step takes the next word of the bitmap that is not 0, or the next bit of this one. */
static long look_further(__u32 step, struct look_round *round)
{
	for (int skipped = 0; skipped < 8 && !round->bits; skipped++) {
		if (!round->words_left || round->go->looks >= LOOKS_AT_ONCE)
			return 1;
		round->words_left--;
		round->word = (round->word + 1) % (WATCHED_GOROUTINES / 64);
		round->bits = round->table->used[round->word];
	}

	const __u64 lowest = round->bits & -round->bits;

	if (lowest)
		pg_look_at_goroutine(round->go,
				     round->word * 64 + __builtin_popcountll(lowest - 1));
	round->bits ^= lowest;
	return 0;
}

/* Fills the copy, and returns the id of the current thread's goroutine. */
static __always_inline __u32 go_fill(struct go_copy *go, const struct pg_go *offsets, __u32 pid,
				     bool looks)
{
	const __u64 g = current_g();
	const __u64 goroutine = goroutine_of(offsets, g);
	const __u32 id = goroutine ? pg_goroutine_id(pid, goroutine) : PG_NO_GOROUTINE;
	struct look_round round = {go, watch_table(), .words_left = WATCHED_GOROUTINES / 64};

	go->pid = pid;
	go->looks = 0;
	go->now = bpf_ktime_get_ns();
	go->copy.size = 0;
	go->walk.go = *offsets;
	go->walk.saved = (struct pg_saved_goroutine){.goroutine = id};
	pg_save_goroutine(go, goroutine,
			  goroutine && goroutine != g ? read_user_word(goroutine + GO_SAVED_SP)
						      : 0);
	go->copy.size = go->end;
	if (looks && round.table) {
		round.word = round.table->next_word;
		bpf_loop(WATCHED_GOROUTINES, look_further, &round, 0);
		round.table->next_word = round.word;
	}
	return id;
}
