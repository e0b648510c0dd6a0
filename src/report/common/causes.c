#include "report/common/causes.h"

#include <ctype.h>
#include <string.h>

#include "report/common/outline.h"

/* Running time is not divided into causes of less than this part of the whole. */
#define LEAST_PART 50

enum side {
	SIDE_OWN,
	SIDE_ROOT,
};

/* All the shares that differ in nothing that a cause looks at. */
struct cause_member {
	/* The root is where the chain stops mattering, and has no thread if that is at once. */
	struct report_link sides[2];
	enum thread_state state;
	uint64_t identity;
	uint64_t weight;
	uint64_t key; /* what is known so far of its cause */
};

static const struct {
	bool anywhere;	   /* it strikes wherever the thread happens to be */
	bool by_root;	   /* a different root makes a different cause */
	bool needs_kernel; /* the kernel's frames say more than the reason */
} traits[REASON_COUNT] = {
	[REASON_OTHER] = {.by_root = true, .needs_kernel = true},
	[REASON_CPU] = {.needs_kernel = true},
	[REASON_PREEMPTED] = {.anywhere = true},
	[REASON_THROTTLED] = {.anywhere = true},
	[REASON_LOCK] = {.by_root = true},
	[REASON_PEER] = {.by_root = true},
	[REASON_QUEUE] = {.anywhere = true, .by_root = true},
	[REASON_DISK] = {.needs_kernel = true},
	[REASON_MEMORY] = {.anywhere = true, .needs_kernel = true},
	[REASON_PIPE] = {.by_root = true},
	[REASON_CHILD] = {.by_root = true},
	[REASON_GC] = {.anywhere = true},
	[REASON_GIL] = {.anywhere = true, .by_root = true},
	[REASON_STOPPED] = {.anywhere = true},
	[REASON_PROBE] = {.anywhere = true},
	[REASON_UNSAMPLED] = {.anywhere = true},
};

bool strikes_anywhere(enum reason reason)
{
	return traits[reason].anywhere;
}

static uint64_t identity_of(const struct share *share)
{
	const uint32_t fields[] = {share->reason, share->state, share->resource,   share->quota,
				   share->stack,  share->next,	share->thread.comm};

	return hash_bytes(0, fields, sizeof(fields));
}

static bool leads_on(const struct report_link *link)
{
	return link->next != NO_INDEX && traits[link->reason].by_root;
}

void causes_add(struct causes *causes, const struct share *share)
{
	uint64_t index;

	causes->total += share->weight;
	if (causes->members.count &&
	    numbers_get(&causes->member_indexes, identity_of(share), &index)) {
		causes->members.items[index].weight += share->weight;
		return;
	}

	struct cause_member member = {
		.sides = {link_of_share(share), {.thread = NO_THREAD}},
		.state = share->state,
		.identity = identity_of(share),
		.weight = share->weight,
	};

	for (struct report_link link = member.sides[SIDE_OWN]; leads_on(&link);)
		member.sides[SIDE_ROOT] = link = causes->selection->links.items[link.next];
	numbers_put(&causes->member_indexes, member.identity, causes->members.count);
	vec_push(&causes->members, member);
}

/* Members with one key. */
struct member_run {
	struct cause_member *first;
	struct cause_member *end;
};

static int compare_members(const void *left, const void *right)
{
	const struct cause_member *a = left;
	const struct cause_member *b = right;

	return order(a->key, b->key) ?: order(b->weight, a->weight) ?: order(a->identity, b->identity);
}

/* Steps RUN, which starts zeroed, to the members of the next key. The heaviest comes first. */
static bool next_run(struct causes *causes, struct member_run *run)
{
	if (!causes->members.count)
		return false;
	if (!run->end)
		vec_sort(&causes->members, compare_members);

	const struct cause_member *end = causes->members.items + causes->members.count;

	run->first = run->end ?: causes->members.items;
	for (run->end = run->first; run->end < end && run->end->key == run->first->key;)
		run->end++;
	return run->first < end;
}

/* The threads of a pool differ in a number. */
static uint64_t hash_of_name(const struct selection *selection, struct report_thread thread)
{
	uint64_t hash = 0;

	for (const char *comm = comm_of(selection, thread); *comm; comm++)
		if (!isdigit((unsigned char)*comm))
			hash = hash_mix(hash, *comm);
	return hash;
}

static void split_own(struct member_run run, const struct calls *calls)
{
	for (struct cause_member *member = run.first; member < run.end; member++) {
		const struct call *call = calls_find(calls, member->sides[SIDE_OWN].stack);
		const struct report_link *root = &member->sides[SIDE_ROOT];
		/* Then the root tells one wait from another, better than its callers could. */
		const bool root_is_known =
			root->thread.comm != NO_INDEX && root->reason != REASON_UNSAMPLED;

		if (call)
			member->key = hash_mix(member->key, root_is_known ? call->function_key
									  : call->caller_key);
	}
}

/* Where its function is unknown or does not matter, a root is told by its name. */
static void split_roots(const struct causes *causes, struct member_run run,
			const struct calls *calls)
{
	for (struct cause_member *member = run.first; member < run.end; member++) {
		const struct report_link *root = &member->sides[SIDE_ROOT];
		const uint64_t name = hash_of_name(causes->selection, root->thread);
		const struct call *call = calls_find(calls, root->stack);

		member->key = hash_mix(member->key, call ? call->caller_key : name);
	}
}

static void split_run(const struct causes *causes, struct member_run run, enum side side)
{
	const enum reason reason = run.first->sides[side].reason;
	auto_with(calls_free) struct calls calls = {.selection = causes->selection};

	if (run.first->sides[side].thread.comm == NO_INDEX)
		return;
	for (struct cause_member *member = run.first; member < run.end; member++)
		if (!traits[reason].anywhere)
			calls_add(&calls, member->sides[side].stack, member->weight);
	if (reason == REASON_CPU)
		calls_group_running(&calls, causes->total / LEAST_PART);
	else
		calls_group_waiting(&calls);
	if (side == SIDE_OWN)
		split_own(run, &calls);
	else
		split_roots(causes, run, &calls);
}

/* Refines each member's key by what the thread on SIDE was doing. */
static void split_by(struct causes *causes, enum side side)
{
	vec_for_each(member, &causes->members) {
		const struct report_link *link = &member->sides[side];
		const uint32_t fields[] = {link->reason, link->resource, link->quota};

		if (link->thread.comm != NO_INDEX)
			member->key = hash_bytes(member->key, fields, sizeof(fields));
	}
	for (struct member_run run = {0}; next_run(causes, &run);)
		split_run(causes, run, side);
}

static bool is_kernel_lock(const struct selection *selection, const struct site_in_code *site)
{
	vec_for_each(index, &site->functions) {
		const struct report_function *function = &selection->functions.items[*index];

		if (function->kernel &&
		    (strstr(function->name, "futex") || strstr(function->name, "poll")))
			return false;
	}
	return true;
}

static void drop_kernel_frames(const struct selection *selection, struct site_in_code *site)
{
	size_t count = site->functions.count;

	while (count && selection->functions.items[site->functions.items[count - 1]].kernel)
		count--;
	if (count && (site->focus == NO_INDEX || site->focus < count))
		site->functions.count = count;
}

/* The links at one place in the chains of a cause's members. */
struct link_sum {
	struct activity activity;
	struct calls calls;
};

/* Only a root is known to be alike in all members. Elsewhere a stack must be of the thread named.
 */
static void add_link(struct link_sum *sum, const struct report_link *link, uint64_t weight)
{
	const struct selection *selection = sum->calls.selection;
	struct activity *activity = &sum->activity;

	tally_add(&activity->threads, thread_key(link->thread), weight);
	if (activity->is_shared ||
	    (link->reason == activity->link.reason && link->resource == activity->link.resource &&
	     link->cgroup == activity->link.cgroup &&
	     link->same_process == activity->link.same_process &&
	     hash_of_name(selection, link->thread) ==
		     hash_of_name(selection, activity->link.thread)))
		calls_add(&sum->calls, link->stack, weight);
}

static struct activity finish_activity(struct link_sum *sum)
{
	const struct selection *selection = sum->calls.selection;
	struct activity *activity = &sum->activity;
	const enum reason reason = activity->link.reason;

	activity->site = reason == REASON_CPU || traits[reason].anywhere
				 ? calls_common_site(&sum->calls)
				 : calls_heaviest_site(&sum->calls);
	if (!traits[reason].needs_kernel &&
	    !(reason == REASON_LOCK && activity->link.resource == NO_INDEX &&
	      is_kernel_lock(selection, &activity->site)))
		drop_kernel_frames(selection, &activity->site);
	vec_for_each(call, &sum->calls.list)
		if (reason == REASON_CPU)
			tally_add(&activity->leaves, call->functions[call->depth - 1],
				  call->weight);
	activity->has_stacks = sum->calls.list.count;
	calls_free(&sum->calls);
	return *activity;
}

/* The link at DEPTH of MEMBER's chain, or NULL. */
static const struct report_link *link_at(const struct selection *selection,
					 const struct cause_member *member, size_t depth)
{
	const struct report_link *link = member->sides;

	for (; link && depth; depth--)
		link = link->next == NO_INDEX ? NULL : &selection->links.items[link->next];
	return link;
}

/* The member whose way to the root, by reasons and by who is at its end, is the heaviest. */
static const struct cause_member *typical_member(const struct selection *selection,
						 struct member_run run)
{
	auto_tally struct tally ways = {0};
	auto_with(map_free) struct map firsts = {0};

	for (struct cause_member *member = run.first; member < run.end; member++) {
		const struct report_link *link = member->sides;
		uint64_t way = 0;

		for (; link->next != NO_INDEX; link = &selection->links.items[link->next])
			way = hash_mix(way, link->reason + 1);
		way = hash_mix(way, link == member->sides ? 0 : link->thread.comm + 1);
		way = hash_mix(way, (uint64_t)link->cgroup << 1 | link->same_process);
		tally_add(&ways, way, member->weight);
		if (!map_get(&firsts, way))
			map_put(&firsts, way, member);
	}
	return map_get(&firsts, tally_top(&ways).key);
}

/* Chains to one root may differ on the way, so the typical one stands for them. */
static struct cause cause_of_run(const struct selection *selection, struct member_run run)
{
	const struct cause_member *typical = typical_member(selection, run);
	struct cause cause = {.state = typical->state};
	const struct report_link *link;
	bool before_root = leads_on(typical->sides);

	for (const struct cause_member *member = run.first; member < run.end; member++)
		cause.weight += member->weight;
	for (size_t depth = 0; (link = link_at(selection, typical, depth)); depth++) {
		struct link_sum sum = {.activity.link = *link, .calls.selection = selection};
		const bool is_root = before_root && !leads_on(link);

		before_root &= !is_root;
		sum.activity.is_shared = is_root || !depth;
		for (const struct cause_member *member = run.first; member < run.end; member++) {
			const struct report_link *other =
				is_root ? &member->sides[SIDE_ROOT]
					: link_at(selection, member, depth);

			if (other)
				add_link(&sum, other, member->weight);
		}
		vec_push(&cause.chain, finish_activity(&sum));
	}
	return cause;
}

void causes_settle(struct causes *causes)
{
	auto_tally struct tally weights = {0};
	auto_with(map_free) struct map ranks = {0};

	split_by(causes, SIDE_OWN);
	split_by(causes, SIDE_ROOT);
	vec_for_each(member, &causes->members)
		tally_add(&weights, member->key, member->weight);
	tally_sort(&weights);
	vec_for_each(entry, &weights.entries) {
		numbers_put(&ranks, entry->key, causes->list.count);
		vec_push(&causes->list, (struct cause){0});
	}
	vec_for_each(member, &causes->members)
		numbers_get(&ranks, member->key, &member->key);
	for (struct member_run run = {0}; next_run(causes, &run);)
		causes->list.items[run.first->key] = cause_of_run(causes->selection, run);
	causes->heaviest_running = NO_INDEX;
	vec_for_each(member, &causes->members) {
		numbers_put(&causes->member_indexes, member->identity, member->key);
		if (member->state == STATE_RUNNING && member->key < causes->heaviest_running)
			causes->heaviest_running = member->key;
	}
	vec_free(&causes->members);
}

uint32_t cause_of_share(const struct causes *causes, const struct share *share)
{
	uint64_t index;

	return numbers_get(&causes->member_indexes, identity_of(share), &index) ? index : NO_INDEX;
}

struct causes causes_of_profile(const struct selection *selection)
{
	struct causes causes = {.selection = selection, .of_event = selection->event != NO_INDEX};

	for (struct share_walk walk = {.selection = selection, .on_path = true};
	     shares_next(&walk);)
		causes_add(&causes, &walk.share);
	causes_settle(&causes);
	return causes;
}

struct causes causes_of_windows(const struct selection *selection)
{
	struct causes causes = {.selection = selection};
	const bool abandoned =
		selection->one_window && selection->windows.items[0].end == PG_END_ABANDONED;

	vec_for_each(sum, &selection->sums) {
		struct share share = sum->share;

		share.weight = sum->wall_ns;
		if (share.weight && !abandoned && share.population != POPULATION_BASELINE &&
		    share.view != VIEW_STACKS && share.measure != MEASURE_CPU_TIME)
			causes_add(&causes, &share);
	}
	causes_settle(&causes);
	return causes;
}

void causes_free(struct causes *causes)
{
	vec_for_each(cause, &causes->list) {
		vec_for_each(activity, &cause->chain) {
			vec_free(&activity->site.functions);
			tally_free(&activity->threads);
			tally_free(&activity->leaves);
		}
		vec_free(&cause->chain);
	}
	vec_free(&causes->list);
	vec_free(&causes->members);
	map_free(&causes->member_indexes);
}
