#include "report/compare/counterparts.h"

#include "report/common/outline.h"

#define BIT(index) (1ULL << (index))

static uint64_t key_of_function(const struct report_function *function)
{
	return hash_text(function->kernel, function->name);
}

static uint32_t index_in(const struct map *indexes, uint64_t key)
{
	uint64_t index;

	return numbers_get(indexes, key, &index) ? index : NO_INDEX;
}

static void match_names(struct counterparts *counterparts)
{
	const struct selection *after = counterparts->causes->selection;
	const struct selection *before = counterparts->before;
	auto_with(map_free) struct map functions = {0};
	auto_with(map_free) struct map resources = {0};

	for (size_t i = 0; i < after->functions.count; i++)
		numbers_put(&functions, key_of_function(&after->functions.items[i]), i);
	for (size_t i = 0; i < after->resources.count; i++)
		numbers_put(&resources, hash_text(0, after->resources.items[i].text), i);
	counterparts->functions = xcalloc(before->functions.count, sizeof(uint32_t));
	counterparts->resources = xcalloc(before->resources.count, sizeof(uint32_t));
	for (size_t i = 0; i < before->functions.count; i++)
		counterparts->functions[i] =
			index_in(&functions, key_of_function(&before->functions.items[i]));
	for (size_t i = 0; i < before->resources.count; i++)
		counterparts->resources[i] =
			index_in(&resources, hash_text(0, before->resources.items[i].text));
}

static const struct cause *cause_at(const struct counterparts *counterparts, uint32_t index)
{
	return &counterparts->causes->list.items[counterparts->studied[index]];
}

/* The outline of one of the earlier side's stacks. */
struct old_calls {
	const struct counterparts *counterparts;
	const uint32_t *functions; /* NULL if nothing is known */
	uint32_t depth;
	uint32_t own;
	bool cut;
};

static struct old_calls calls_in(const struct counterparts *counterparts, uint32_t stack)
{
	const struct selection *before = counterparts->before;
	const uint32_t path = stack_path(before, stack);

	if (path == NO_INDEX)
		return (struct old_calls){.counterparts = counterparts};

	const struct outline *outline = &before->paths.items[path].outline;

	return (struct old_calls){counterparts, outline_functions(before, path),
				  outline->functions.count, outline->own,
				  before->stacks.items[stack].cut};
}

/* Today's function of that name, or NO_INDEX. */
static uint32_t function_today(const struct old_calls *calls, uint32_t depth)
{
	return calls->counterparts->functions[calls->functions[depth]];
}

static uint32_t telling_depth(const struct old_calls *calls)
{
	return telling_function(calls->counterparts->before, calls->functions, calls->depth);
}

static uint32_t common_depth(const struct old_calls *calls, const struct site_in_code *site)
{
	uint32_t depth = 0;

	while (depth <= site->focus && depth < calls->depth &&
	       function_today(calls, depth) == site->functions.items[depth])
		depth++;
	return depth;
}

static bool passes_through(const struct old_calls *calls, const struct site_in_code *site)
{
	for (uint32_t depth = 0; depth < calls->depth; depth++)
		if (function_today(calls, depth) == site->functions.items[site->focus])
			return true;
	return false;
}

static bool is_placed(const struct activity *activity)
{
	return activity->site.focus != NO_INDEX && !strikes_anywhere(activity->link.reason);
}

/* A wait belongs to the function that made it, and running time to all that were under way. */
static bool is_at(const struct old_calls *calls, const struct activity *activity)
{
	return calls->functions && is_placed(activity) &&
	       common_depth(calls, &activity->site) > activity->site.focus &&
	       (activity->link.reason == REASON_CPU ||
		telling_depth(calls) == activity->site.focus);
}

/* A port, a temporary file or a container's cgroup may be another in each run. */
static bool may_share_resource(const struct counterparts *counterparts, uint32_t index,
			       const struct share *share)
{
	const uint32_t resource = cause_at(counterparts, index)->chain.items[0].link.resource;

	if (resource == NO_INDEX || share->resource == NO_INDEX)
		return true;
	return counterparts->resources[share->resource] == resource ||
	       counterparts->resources[share->resource] == NO_INDEX;
}

static bool may_share_root(const struct counterparts *counterparts, const struct cause *cause,
			   const struct share *share)
{
	const struct activity *root = &cause->chain.items[cause->chain.count - 1];
	struct report_link link = link_of_share(share);

	if (cause->chain.count == 1 || link.next == NO_INDEX || !root->is_shared ||
	    !is_placed(root))
		return true;
	while (link.next != NO_INDEX)
		link = counterparts->before->links.items[link.next];

	const struct old_calls calls = calls_in(counterparts, link.stack);

	return !calls.functions || calls.cut || passes_through(&calls, &root->site) ||
	       function_today(&calls, telling_depth(&calls)) == NO_INDEX;
}

/* Those that are alike in all but where the window's own thread was. */
static uint64_t find_alike(const struct counterparts *counterparts, const struct share *share)
{
	uint64_t mask = 0;

	for (uint32_t i = 0; i < counterparts->count; i++)
		if (cause_at(counterparts, i)->chain.items[0].link.reason == share->reason &&
		    may_share_resource(counterparts, i, share) &&
		    may_share_root(counterparts, cause_at(counterparts, i), share))
			mask |= BIT(i);
	return mask;
}

/* The number of functions down to the deepest site of ALIKE that CALLS are at; or 0. */
static uint32_t deepest_site(const struct old_calls *calls, uint64_t alike)
{
	uint32_t deepest = 0;

	for (uint32_t i = 0; i < calls->counterparts->count; i++) {
		const struct activity *own = cause_at(calls->counterparts, i)->chain.items;

		if (alike & BIT(i) && is_at(calls, own) && own->site.focus >= deepest)
			deepest = own->site.focus + 1;
	}
	return deepest;
}

/* Where the calls part, the old function has gone, or the new one may have been inlined. */
static bool may_be_renamed(const struct old_calls *calls, const struct site_in_code *site,
			   uint32_t deepest)
{
	const uint32_t common = common_depth(calls, site);

	if (common < calls->own)
		return function_today(calls, common) == NO_INDEX;
	return deepest < common;
}

static bool may_share_site(const struct old_calls *calls, uint32_t index, uint32_t deepest)
{
	const struct cause *cause = cause_at(calls->counterparts, index);
	const struct activity *own = cause->chain.items;
	const bool is_old = calls->counterparts->old_sites & BIT(index);

	if (!calls->functions || !is_placed(own))
		return true;
	if (is_at(calls, own))
		return own->site.focus + 1 == deepest;
	/* A cause with a root takes its function's waits from any caller. */
	if ((!is_old || !deepest || calls->cut || cause->chain.count > 1) &&
	    passes_through(calls, &own->site))
		return true;
	return !is_old && may_be_renamed(calls, &own->site, deepest);
}

uint64_t counterparts_before(struct counterparts *counterparts, const struct share *share)
{
	const uint32_t fields[] = {share->reason, share->resource, share->stack, share->next};
	const uint64_t key = hash_bytes(0, fields, sizeof(fields));
	uint64_t place;

	if (counterparts->masks.count && numbers_get(&counterparts->places, key, &place))
		return counterparts->masks.items[place];

	const struct old_calls calls = calls_in(counterparts, share->stack);
	uint64_t mask = find_alike(counterparts, share);
	const uint32_t deepest = deepest_site(&calls, mask);

	for (uint32_t i = 0; i < counterparts->count; i++)
		if (mask & BIT(i) && !may_share_site(&calls, i, deepest))
			mask &= ~BIT(i);
	numbers_put(&counterparts->places, key, counterparts->masks.count);
	vec_push(&counterparts->masks, mask);
	return mask;
}

uint64_t counterparts_after(const struct counterparts *counterparts, const struct share *share)
{
	const uint32_t cause = cause_of_share(counterparts->causes, share);

	for (uint32_t i = 0; i < counterparts->count; i++)
		if (counterparts->studied[i] == cause)
			return BIT(i);
	return 0;
}

static void find_old_sites(struct counterparts *counterparts)
{
	vec_for_each(sum, &counterparts->before->sums) {
		const struct old_calls calls = calls_in(counterparts, sum->share.stack);

		for (uint32_t i = 0; i < counterparts->count; i++) {
			const struct activity *own = cause_at(counterparts, i)->chain.items;

			if (own->link.reason == sum->share.reason && is_at(&calls, own))
				counterparts->old_sites |= BIT(i);
		}
	}
}

static void find_new_causes(struct counterparts *counterparts)
{
	for (uint32_t i = 0; i < counterparts->count; i++) {
		const struct activity *own = cause_at(counterparts, i)->chain.items;

		if (is_placed(own) && own->link.reason != REASON_DISK &&
		    own->link.reason != REASON_OTHER)
			counterparts->new_causes |= BIT(i) & ~counterparts->old_sites;
	}
}

struct counterparts counterparts_of(const struct causes *causes, const struct selection *before)
{
	struct counterparts counterparts = {.causes = causes, .before = before};

	for (uint32_t i = 0; i < causes->list.count && counterparts.count < MAX_STUDIED_CAUSES; i++)
		if (causes->list.items[i].chain.items[0].link.reason != REASON_UNSAMPLED)
			counterparts.studied[counterparts.count++] = i;
	match_names(&counterparts);
	find_old_sites(&counterparts);
	find_new_causes(&counterparts);
	return counterparts;
}

void counterparts_free(struct counterparts *counterparts)
{
	free(counterparts->functions);
	free(counterparts->resources);
	map_free(&counterparts->places);
	vec_free(&counterparts->masks);
}
