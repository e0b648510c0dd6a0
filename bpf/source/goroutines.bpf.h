/*
 * func: and pairs of probes in Go code. The goroutine is the key. Its stack can move, so a call is
 * known by how far below the stack's top its return address lies.
 */
#pragma once

#include "returns.bpf.h"
#include "source/keys.bpf.h"

struct goroutine_hit {
	struct keyed_hit keyed;
	__u64 g;
	__u32 depth; /* of the call that begins or ends */
	bool enters;
	bool loops;
	bool unwinds;
};

static __always_inline __u64 stack_top(const struct goroutine_hit *go)
{
	return read_user_word(go->g + GO_STACK_TOP);
}

static __noinline int select_goroutine_clauses(struct goroutine_hit *go, const struct pt_regs *user,
					       __u64 cookie)
{
	const union pg_action action = {.cookie = cookie};
	__u32 clause = action.in_clauses ? action.frame_offset : 0;
	struct pg_firing firing = {.at = position_of(user)};
	struct keyed_hit *keyed = &go->keyed;

	firing.at.pid = pid_of(keyed->hit.task);
	keyed->in_target = current_in_target(firing.at.pid);
	if (!keyed->in_target)
		return 0;
	if (!clause && pg_action_fires(&firing.at, cookie))
		firing_add(&firing, keyed->hit.cpu, action, NO_CLAUSE);
	for (int i = 0; i < PG_MAX_CHAIN && clause; i++)
		clause = pg_evaluate(keyed->context, clause, &firing);
	if (!firing.open.opens && !firing.close_clause && !firing.after_frames.cookie)
		return 0;
	go->g = current_g();
	go->enters = firing.open.opens;
	go->loops = firing.open.point == PG_AT_LOOP_ENTRY;
	go->unwinds = firing.after_frames.cookie;
	go->depth = stack_top(go) - frame_at(&firing.at, go->enters ? firing.open : firing.close);

	const __u64 hash = hash_word(hash_word(shared.seed, firing.at.pid), go->g) ?: 1;

	keyed->open_clause = firing.open_clause;
	keyed->open_hash = hash;
	keyed->close_hash = firing.close_clause ? hash : 0;
	return 0;
}

/* The call of ENTRY has been left unseen, by a panic or by the end of its goroutine. */
static __noinline int abandon_goroutine_call(void *ctx, const struct keyed_hit *keyed,
					     struct pg_entry *entry)
{
	if (claim_keyed(entry, keyed->open_hash, PG_OPENED)) {
		entry->window.in_doubt = 1;
		window_end(ctx, &entry->window, keyed->hit.now, PG_END_ABANDONED);
	}
	entry->window.owed_closes = 0;
	delete_keyed(keyed->hit.cpu, entry, keyed->open_hash);
	return 0;
}

static __always_inline bool is_within_call(const struct goroutine_hit *go,
					   const struct pg_entry *entry)
{
	const struct pg_keyed *call = &entry->keyed;

	if (go->depth == call->depth)
		return go->loops && !entry->window.in_doubt;
	return go->depth > call->depth &&
	       (!entry->window.in_doubt ||
		is_in_go_call(stack_top(go) - call->depth, call->return_address));
}

/* Leaves of the hit only what opens or closes an outermost call. */
static __always_inline void follow_goroutine_call(void *ctx, struct goroutine_hit *go)
{
	struct keyed_hit *keyed = &go->keyed;
	struct pg_entry *entry = find_keyed(keyed->open_hash);

	if (!entry || !is_in_call(entry)) {
		keyed->close_hash = go->enters ? keyed->close_hash : 0;
	} else if (go->unwinds) {
		entry->window.in_doubt = 1;
	} else if (is_within_call(go, entry)) {
		keyed->open_clause = 0;
		keyed->close_hash = 0;
	} else if (go->enters || go->depth != entry->keyed.depth) {
		abandon_goroutine_call(ctx, keyed, entry);
		keyed->close_hash = go->enters ? keyed->close_hash : 0;
	}
}

/* The runtime's own functions may run on a thread's stack, for no goroutine. */
static __noinline int note_goroutine_open(const struct goroutine_hit *go)
{
	const struct keyed_hit *keyed = &go->keyed;
	struct pg_entry *entry = find_keyed(keyed->open_hash);

	if (!entry || !claim_keyed(entry, keyed->open_hash, PG_OPENED))
		return 0;
	entry->keyed.depth = go->depth;
	entry->keyed.return_address = return_address_at_entry(stack_top(go) - go->depth);
	if (read_user_word(read_user_word(go->g + GO_THREAD) + GO_THREADS_OWN) != go->g)
		window_watch_goroutine(&entry->window, go->g, keyed->hit.now);
	publish(&entry->window, PG_OPENED);
	return 0;
}

static __always_inline void close_goroutine_window(void *ctx, const struct keyed_hit *keyed)
{
	if (!keyed->close_hash)
		return;
	mark_keyed(ctx, keyed, keyed->close_hash, PG_MARK_REQUEST_SENT);
	close_keyed(ctx, keyed);
}

/* Returns whether a window has opened. A pair closes first, and a function last. */
static __always_inline bool handle_goroutine_hit(void *ctx, struct goroutine_hit *go)
{
	const bool is_call = config.nesting == PG_NEST_USER_FRAME;
	const union pg_action action = action_of(ctx);
	struct keyed_hit *keyed = &go->keyed;

	if (!accept_keyed_hit(ctx, keyed, action))
		return false;
	select_goroutine_clauses(go, ctx, action.cookie);
	if (!go->g)
		return false;
	keyed->hit.now = bpf_ktime_get_ns();
	if (is_call)
		follow_goroutine_call(ctx, go);
	else
		close_goroutine_window(ctx, keyed);

	const bool opens = keyed->open_clause && (is_call || !key_absorbs_open(ctx, keyed)) &&
			   triggers_decide() && open_keyed(ctx, keyed);

	if (opens) {
		note_goroutine_open(go);
		mark_keyed(ctx, keyed, keyed->open_hash, PG_MARK_REQUEST_READ);
	}
	if (is_call)
		close_goroutine_window(ctx, keyed);
	return opens;
}

SEC("uprobe")
int pg_go_uprobe(struct pt_regs *ctx)
{
	struct goroutine_hit go = {};

	if (handle_goroutine_hit(ctx, &go))
		pace_later(ctx, go.keyed.hit.cpu, go.keyed.hit.now);
	return 0;
}

SEC("uprobe")
int pg_go_uprobe_timer(struct pt_regs *ctx)
{
	struct goroutine_hit go = {};

	if (handle_goroutine_hit(ctx, &go))
		pace_alarm(ctx, go.keyed.hit.cpu, go.keyed.hit.now);
	return 0;
}
