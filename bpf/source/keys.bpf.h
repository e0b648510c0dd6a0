/*
 * --key: opens and closes pair up by a value, on whichever threads they come. No thread works for
 * such a window, so the loader finds its time among the followed threads, as it does a request's.
 */
#pragma once

#include "marks.bpf.h"
#include "source/probes.bpf.h"

#define KEY_CHUNK_SIZE 64
/* A table's key has fewer bits than a hash, so a value has this many to choose from. */
#define KEY_CHOICES 2
#define KEYED_PIDS 4096

/* By the low bits of its pid: whether a process has ever opened a window. */
__u8 has_keys[KEYED_PIDS];

struct keyed_hit {
	struct hit hit;
	__u64 context;
	__u64 close_hash; /* 0: it closes nothing */
	__u64 open_hash;
	__u32 open_clause;
	bool in_target;
};

/* Hashes the text from OFFSET on into *HASH. Returns 1 if there is more, 0, or a negative errno. */
__noinline int pg_hash_key_text(__u64 context, const struct pg_operand *operand, __u32 offset,
				__u64 *hash)
{
	__u64 words[KEY_CHUNK_SIZE / 8 + 1] = {};

	if (!operand || !hash)
		return -EINVAL;

	const long size = read_text(context, operand, offset, (char *)words, KEY_CHUNK_SIZE + 1);

	for (int i = 0; i < KEY_CHUNK_SIZE / 8; i++)
		*hash = hash_word(*hash, words[i]);
	return size < 0 ? -EFAULT : size > KEY_CHUNK_SIZE;
}

/* Returns 0 if the value cannot be read. */
static __always_inline __u64 hash_key(const struct keyed_hit *keyed, __u32 clause_key)
{
	const struct pg_clause *clause = LOOKUP(pg_clauses, clause_key);
	const __u32 pid = config.keys_span_processes ? 0 : keyed->hit.task->tgid;
	__u64 hash = hash_word(shared.seed, pid);
	__u64 number = 0;
	int status = clause ? 1 : -ENOENT;

	if (clause && !is_text(&clause->key))
		status = pg_read_number(keyed->context, &clause->key, &number);
	else if (clause)
		for (__u32 at = 0; status > 0 && at < PG_LABEL_SIZE; at += KEY_CHUNK_SIZE)
			status = pg_hash_key_text(keyed->context, &clause->key, at, &hash);
	if (status >= 0)
		return hash_word(hash, number) ?: 1;
	if (keyed->in_target)
		COUNT(keyed->hit.cpu, reads_failed);
	return 0;
}

/* Returns the key of the next clause. Outside the target, only closes count. */
__noinline __u32 pg_evaluate_keyed(__u64 context, __u32 key, struct pg_firing *firing,
				   __u32 in_target)
{
	const struct pg_clause *clause = in_target ? NULL : LOOKUP(pg_clauses, key);

	return clause && clause->action.opens ? clause->next : pg_evaluate(context, key, firing);
}

static __noinline __u32 select_keyed_clauses(struct keyed_hit *keyed, const struct pt_regs *user,
					     __u64 cookie)
{
	const union pg_action action = {.cookie = cookie};
	__u32 clause = action.in_clauses ? action.frame_offset : 0;
	struct pg_firing firing = {};

	if (user)
		firing.at = position_of(user);
	firing.at.pid = pid_of(keyed->hit.task);
	keyed->in_target = current_in_target(firing.at.pid);
	if (!keyed->in_target && !config.keys_span_processes)
		return 0;
	/* A place with no clause has no key, and only notes a call whose return has one. */
	if (!clause && config.probes_user_code)
		pg_action_fires(&firing.at, cookie);
	for (int i = 0; i < PG_MAX_CHAIN && clause; i++)
		clause = pg_evaluate_keyed(keyed->context, clause, &firing, keyed->in_target);
	keyed->open_clause = firing.open_clause;
	return firing.close_clause;
}

static __noinline __u64 hash_key_of(const struct keyed_hit *keyed, __u32 clause)
{
	return clause ? hash_key(keyed, clause) : 0;
}

static __always_inline __u32 key_choice(__u64 hash, int choice)
{
	return make_key(KEY_VALUE, hash >> choice * KEY_ID_BITS & KEY_ID_MASK);
}

static __always_inline struct pg_entry *find_keyed(__u64 hash)
{
	for (int choice = 0; choice < KEY_CHOICES; choice++) {
		struct pg_entry *entry = entry_find(key_choice(hash, choice));

		if (entry && entry->keyed.hash == hash)
			return entry;
	}
	return NULL;
}

/* Since it was found, ENTRY may have been deleted, and its memory given to another. */
static __always_inline bool claim_keyed(struct pg_entry *entry, __u64 hash, enum pg_phase from)
{
	if (!claim(&entry->window, from))
		return false;
	if (entry->keyed.hash == hash)
		return true;
	publish(&entry->window, from);
	return false;
}

/* Unless a close is still owed to it. */
static __always_inline void delete_keyed(struct pg_cpu *cpu, struct pg_entry *entry, __u64 hash)
{
	if (!entry->window.owed_closes && claim_keyed(entry, hash, PG_IDLE) &&
	    !entry_delete(cpu, entry->window.key))
		publish(&entry->window, PG_IDLE);
}

/* The current thread has turned to the window of HASH, if that is open. */
static __noinline int mark_keyed(void *ctx, const struct keyed_hit *keyed, __u64 hash,
				 enum pg_mark_kind kind)
{
	if (!config.threadless || !keyed->in_target)
		return 0;

	const struct pg_entry *entry = find_keyed(hash);
	struct pg_followed *followed =
		entry && is_open(&entry->window) ? followed_current(keyed->hit.now) : NULL;

	if (!followed || !entry)
		return 0;
	followed->late_at = kind == PG_MARK_REQUEST_READ ? entry->window.sample_from : PG_NEVER;
	mark(ctx, followed, &(struct pg_mark_facts){.kind = kind, .token = entry->window.token},
	     keyed->hit.now);
	return 0;
}

static __noinline int close_keyed(void *ctx, const struct keyed_hit *keyed)
{
	const __u64 hash = keyed->close_hash;
	struct pg_entry *entry = find_keyed(hash);

	if (entry && claim_keyed(entry, hash, PG_OPENED)) {
		if (--entry->window.depth) {
			publish(&entry->window, PG_OPENED);
			return 0;
		}
		if (keyed->in_target && keyed->hit.now < entry->window.deadline) {
			window_name_task(&entry->window, keyed->hit.task);
			entry->keyed.is_closed_in_target = true;
		}
		window_end(ctx, &entry->window, keyed->hit.now, PG_END_CLOSE);
	} else if (entry && entry->window.owed_closes) {
		entry->window.owed_closes--;
	} else if (keyed->in_target && !keyed->open_clause && triggers_decide()) {
		COUNT(keyed->hit.cpu, stray_closes);
	}
	if (entry)
		delete_keyed(keyed->hit.cpu, entry, hash);
	return 0;
}

/* Returns whether the open counts as a part of the key's window. If not, that window ends. */
static __noinline bool key_absorbs_open(void *ctx, const struct keyed_hit *keyed)
{
	struct pg_entry *entry = find_keyed(keyed->open_hash);

	if (!entry || !claim_keyed(entry, keyed->open_hash, PG_OPENED))
		return false;
	if (config.nesting == PG_NEST_COUNT && keyed->hit.now < entry->window.deadline) {
		entry->window.depth++;
		publish(&entry->window, PG_OPENED);
		return true;
	}
	window_end(ctx, &entry->window, keyed->hit.now, PG_END_ABANDONED);
	return false;
}

static __noinline struct pg_entry *claim_entry_of(struct pg_cpu *cpu, __u64 hash)
{
	struct pg_entry *entry = find_keyed(hash);

	if (entry)
		return claim_keyed(entry, hash, PG_IDLE) ? entry : NULL;

	const __u32 key = key_choice(hash, entry_find(key_choice(hash, 0)) != NULL);

	entry = entry_create(cpu, key);
	if (!entry || !claim_keyed(entry, 0, PG_IDLE))
		return NULL;
	entry->keyed.hash = hash;
	return entry;
}

static __noinline bool open_keyed(void *ctx, const struct keyed_hit *keyed)
{
	const struct hit *hit = &keyed->hit;
	struct pg_entry *entry = claim_entry_of(hit->cpu, keyed->open_hash);

	if (!entry) {
		COUNT(hit->cpu, windows_lost);
		return false;
	}

	struct pg_window *window = &entry->window;

	window_name_task(window, hit->task);
	describe_task(&entry->keyed.opener, hit->task);
	entry->keyed.is_closed_in_target = false;
	has_keys[window->pid % KEYED_PIDS] = 1;
	window->cpu = bpf_get_smp_processor_id();
	window->scope = config.scope;
	if (config.nesting != PG_NEST_COUNT)
		window->owed_closes = 0;
	if (config.has_label && pg_take_label(keyed->context, keyed->open_clause, window))
		COUNT(hit->cpu, reads_failed);
	if (!window_open(ctx, hit->cpu, window, hit->now)) {
		delete_keyed(hit->cpu, entry, keyed->open_hash);
		return false;
	}
	if (config.threadless && claim_keyed(entry, keyed->open_hash, PG_OPENED)) {
		following_expect(&window->ticket, window->sample_from, hit->now);
		publish(window, PG_OPENED);
	}
	return true;
}

static __always_inline bool accept_keyed_hit(void *ctx, struct keyed_hit *keyed,
					     union pg_action action)
{
	struct hit *hit = &keyed->hit;

	hit->cpu = this_cpu();
	if (!hit->cpu ||
	    action.reach == (call_settings.has_forked ? PG_REACH_UNTIL_FORK : PG_REACH_AFTER_FORK))
		return false;
	COUNT(hit->cpu, probe_hits);
	if (action.stepped)
		COUNT(hit->cpu, stepped_hits);
	if (!shared.armed)
		return false;
	hit->task = bpf_get_current_task_btf();
	keyed->context = address_of(ctx);
	if (config.has_variables && current_in_target(pid_of(hit->task)))
		locate_variables();
	return true;
}

/*
 * Returns whether a window has opened. USER is a uprobe's context. Each step has a frame of its
 * own, since together they would not fit on the BPF stack.
 */
static __always_inline bool handle_keyed_hit(void *ctx, struct keyed_hit *keyed,
					     union pg_action action, const struct pt_regs *user)
{
	struct hit *hit = &keyed->hit;

	if (!accept_keyed_hit(ctx, keyed, action))
		return false;
	keyed->close_hash = hash_key_of(keyed, select_keyed_clauses(keyed, user, action.cookie));
	keyed->open_hash = hash_key_of(keyed, keyed->open_clause);
	hit->now = bpf_ktime_get_ns();
	if (keyed->close_hash) {
		mark_keyed(ctx, keyed, keyed->close_hash, PG_MARK_REQUEST_SENT);
		close_keyed(ctx, keyed);
	}
	if (!keyed->open_hash || key_absorbs_open(ctx, keyed) || !triggers_decide() ||
	    !open_keyed(ctx, keyed))
		return false;
	mark_keyed(ctx, keyed, keyed->open_hash, PG_MARK_REQUEST_READ);
	return true;
}

static __always_inline void keyed_trigger(void *ctx, const struct pt_regs *user)
{
	struct keyed_hit keyed = {};

	if (handle_keyed_hit(ctx, &keyed, action_of(ctx), user))
		pace_later(ctx, keyed.hit.cpu, keyed.hit.now);
}

/* These return what their like in probes.bpf.h do. */
SEC("kprobe")
int pg_keyed_kprobe(struct pt_regs *ctx)
{
	keyed_trigger(ctx, NULL);
	return 0;
}

SEC("uprobe")
int pg_keyed_uprobe(struct pt_regs *ctx)
{
	keyed_trigger(ctx, ctx);
	return 0;
}

SEC("uprobe")
int pg_keyed_uprobe_timer(struct pt_regs *ctx)
{
	struct keyed_hit keyed = {};

	if (handle_keyed_hit(ctx, &keyed, action_of(ctx), ctx))
		pace_alarm(ctx, keyed.hit.cpu, keyed.hit.now);
	return 0;
}

SEC("tracepoint")
int pg_keyed_tracepoint(void *ctx)
{
	keyed_trigger(ctx, NULL);
	return 1;
}

struct process_walk {
	void *ctx;
	__u64 now;
	__u32 pid;
};

static long end_process_key(void *map, const __u32 *key, struct pg_entry *entry,
			    struct process_walk *walk)
{
	struct pg_cpu *cpu = this_cpu();
	const __u64 hash = entry->keyed.hash;

	if (!cpu || kind_of(*key) != KEY_VALUE || entry->window.pid != walk->pid)
		return 0;
	if (claim_keyed(entry, hash, PG_OPENED))
		window_end(walk->ctx, &entry->window, walk->now, PG_END_EXIT);
	entry->window.owed_closes = 0;
	delete_keyed(cpu, entry, hash);
	return 0;
}

/* No close can come for the keys of TASK's process. */
static __always_inline void end_process_keys(void *ctx, struct task_struct *task)
{
	struct process_walk walk = {ctx, bpf_ktime_get_ns(), pid_of(task)};

	if (has_keys[walk.pid % KEYED_PIDS] && shared.entry_count)
		bpf_for_each_map_elem(&pg_windows, end_process_key, &walk, 0);
}

SEC("tp_btf/sched_process_exit")
int pg_keyed_exit(__u64 *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx[0];

	if (!task->signal->live.counter)
		end_process_keys(ctx, task);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int pg_keyed_exec(__u64 *ctx)
{
	end_process_keys(ctx, (struct task_struct *)ctx[0]);
	return 0;
}
