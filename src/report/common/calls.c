#include "report/common/calls.h"

#include <string.h>

#include "report/common/outline.h"
#include "report/common/tally.h"

/* A callee is told from its caller if it has this part of the caller's weight, */
#define CALLEE_PART 10
/* and if the thread stays in it: for this many samples, or for all that it does there in a call. */
#define LONG_STAY 20
/* The ways to a waiting function are told apart if they have this part of its weight. */
#define CALLER_PART 5
/* A cause is named by the deepest function that holds this much of it. */
#define FOCUS_SHARE 0.8

#define AMBIGUOUS UINT32_MAX

void calls_add(struct calls *calls, uint32_t stack, uint64_t weight)
{
	const uint32_t path = stack_path(calls->selection, stack);
	uint64_t index;

	if (path == NO_INDEX || !outline_functions(calls->selection, path))
		return;
	if (!numbers_get(&calls->indexes, path, &index)) {
		const struct outline *outline = &calls->selection->paths.items[path].outline;

		index = calls->list.count;
		numbers_put(&calls->indexes, path, index);
		vec_push(&calls->list,
			 (struct call){.path = path,
				       .functions = outline_functions(calls->selection, path),
				       .depth = outline->functions.count,
				       .own = outline->own});
	}

	struct call *call = &calls->list.items[index];

	call->weight += weight;
	calls->weight += weight;
	if (weight >= call->stack_weight) {
		call->stack = stack;
		call->stack_weight = weight;
	}
}

const struct call *calls_find(const struct calls *calls, uint32_t stack)
{
	uint64_t index;

	return numbers_get(&calls->indexes, stack_path(calls->selection, stack), &index)
		       ? &calls->list.items[index]
		       : NULL;
}

void calls_free(struct calls *calls)
{
	vec_for_each(call, &calls->list)
		if (call->grafted)
			free((uint32_t *)call->functions);
	vec_free(&calls->list);
	map_free(&calls->indexes);
}

static bool is_cut(const struct calls *calls, const struct call *call)
{
	return calls->selection->stacks.items[call->stack].cut;
}

static uint64_t hash_of_functions(const uint32_t *functions, uint32_t count)
{
	return hash_bytes(1, functions, count * sizeof(*functions));
}

/* Remembers each function's callers in CALL, as its index and theirs, unless they are not unique.
 */
static void note_callers(const struct calls *calls, const struct call *call, struct map *callers,
			 struct map *hashes)
{
	uint64_t hash = 0;

	for (uint32_t i = 0; i < call->depth; hash = hash_mix(hash, call->functions[i++])) {
		uint64_t known;

		if (!numbers_get(hashes, call->functions[i], &known)) {
			numbers_put(hashes, call->functions[i], hash >> 1);
			numbers_put(callers, call->functions[i],
				    (uint64_t)(call - calls->list.items) << 32 | i);
		} else if (known != hash >> 1) {
			numbers_put(callers, call->functions[i], AMBIGUOUS);
		}
	}
}

static void graft(struct call *call, const struct call *donor, uint32_t count)
{
	uint32_t *functions = xcalloc(count + call->depth, sizeof(*functions));

	memcpy(functions, donor->functions, count * sizeof(*functions));
	memcpy(functions + count, call->functions, call->depth * sizeof(*functions));
	call->functions = functions;
	call->grafted = count;
	call->depth += count;
	call->own += count;
}

/* Whole stacks, then those that reach the farthest out from the program's innermost function. */
static int compare_reaches(const void *left, const void *right, void *context)
{
	const struct call *a = left;
	const struct call *b = right;

	return order(is_cut(context, a), is_cut(context, b))
		       ?: order(b->own, a->own)
			  ?: order(a->path, b->path);
}

/* Stacks that were cut at different depths line up once each has the callers that others show. */
static void graft_cut_stacks(struct calls *calls)
{
	auto_with(map_free) struct map callers = {0};
	auto_with(map_free) struct map hashes = {0};
	bool any_cut = false;

	vec_for_each(call, &calls->list)
		any_cut |= is_cut(calls, call);
	if (!any_cut)
		return;
	qsort_r(calls->list.items, calls->list.count, sizeof(struct call), compare_reaches, calls);
	vec_for_each(call, &calls->list) {
		uint64_t place;

		if (is_cut(calls, call) && numbers_get(&callers, call->functions[0], &place) &&
		    place != AMBIGUOUS && (uint32_t)place &&
		    (uint32_t)place + call->depth <= MAX_STACK_FRAMES)
			graft(call, &calls->list.items[place >> 32], (uint32_t)place);
		note_callers(calls, call, &callers, &hashes);
	}
}

static int compare_outlines(const void *left, const void *right)
{
	const struct call *a = left;
	const struct call *b = right;

	for (uint32_t i = 0; i < a->depth && i < b->depth; i++)
		if (a->functions[i] != b->functions[i])
			return order(a->functions[i], b->functions[i]);
	return order(a->depth, b->depth) ?: order(a->path, b->path);
}

/* Sorts them, so that those under one function lie side by side. */
static void line_up(struct calls *calls)
{
	graft_cut_stacks(calls);
	vec_sort(&calls->list, compare_outlines);
	for (size_t i = 0; i < calls->list.count; i++)
		numbers_put(&calls->indexes, calls->list.items[i].path, i);
}

/* Calls that share their outer functions. */
struct subtree {
	struct call *first;
	struct call *end;
	uint32_t depth; /* how many they share */
};

static struct subtree whole_tree(const struct calls *calls)
{
	return (struct subtree){calls->list.items, calls->list.items + calls->list.count, 0};
}

/* Steps CALLEE, which starts zeroed, to the next of TREE's. */
static bool next_callee(struct subtree tree, struct subtree *callee)
{
	struct call *first = callee->end ?: tree.first;

	if (!first)
		return false;
	while (first < tree.end && first->depth == tree.depth)
		first++;
	*callee = (struct subtree){first, first, tree.depth + 1};
	while (callee->end < tree.end &&
	       callee->end->functions[tree.depth] == first->functions[tree.depth])
		callee->end++;
	return first < tree.end;
}

/* Of the calls that reach the tree's depth in the program's own code, or of all. */
static uint64_t weight_of(struct subtree tree, bool only_own)
{
	uint64_t weight = 0;

	for (const struct call *call = tree.first; call < tree.end; call++)
		weight += !only_own || call->own >= tree.depth ? call->weight : 0;
	return weight;
}

/* How samples came to be in a subtree. */
struct arrivals {
	uint64_t samples;
	uint64_t from_caller; /* or from another of the caller's callees */
	uint64_t from_afar;   /* or as the first of a window */
};

static struct arrivals arrivals_at(const struct selection *selection, struct subtree tree)
{
	struct arrivals arrivals = {0};

	for (const struct call *call = tree.first; call < tree.end; call++) {
		span_for_each(turn, &selection->turns, selection->paths.items[call->path].turns) {
			const uint32_t shared = turn->shared + call->grafted;

			arrivals.samples += turn->samples;
			if (turn->shared == NO_INDEX || shared + 1 < tree.depth)
				arrivals.from_afar += turn->count;
			else if (shared + 1 == tree.depth)
				arrivals.from_caller += turn->count;
		}
	}
	return arrivals;
}

/* A loop's callees take turns, and are one cause with it. What is called once is a cause itself. */
static void group_running(const struct selection *selection, struct subtree tree, uint64_t least)
{
	const uint64_t key = hash_of_functions(tree.first->functions, tree.depth);
	const uint64_t weight = weight_of(tree, false);
	const struct arrivals here = arrivals_at(selection, tree);
	const uint64_t entries = here.from_caller + here.from_afar;

	for (struct call *call = tree.first; call < tree.end; call++)
		call->function_key = call->caller_key = key;
	for (struct subtree callee = {0}; next_callee(tree, &callee);) {
		const uint64_t own = weight_of(callee, true);

		if (!own || own < least || own < weight / CALLEE_PART)
			continue;

		const struct arrivals there = arrivals_at(selection, callee);

		if (there.from_caller <= entries + entries / 2 ||
		    there.from_caller <= there.samples / LONG_STAY)
			group_running(selection, callee, least);
	}
}

void calls_group_running(struct calls *calls, uint64_t least)
{
	if (!calls->list.count)
		return;
	line_up(calls);
	group_running(calls->selection, whole_tree(calls), least);
}

/* A function may be a mere wrapper, so its main callers are kept apart; many light ones are not. */
void calls_group_waiting(struct calls *calls)
{
	auto_tally struct tally weights = {0};

	line_up(calls);
	vec_for_each(call, &calls->list) {
		const uint32_t focus =
			telling_function(calls->selection, call->functions, call->depth);

		call->function_key = hash_mix(2, call->functions[focus]);
		call->caller_key = hash_of_functions(call->functions, focus + 1);
		tally_add(&weights, call->function_key, call->weight);
		tally_add(&weights, call->caller_key, call->weight);
	}
	vec_for_each(call, &calls->list)
		if (tally_weight(&weights, call->caller_key) <
		    tally_weight(&weights, call->function_key) / CALLER_PART)
			call->caller_key = call->function_key;
}

/* The innermost frame of FUNCTION in STACK, if it has a line. */
static const struct report_frame *frame_with_line(const struct selection *selection, uint32_t stack,
						  uint32_t function)
{
	span_for_each(id, &selection->stack_locations, selection->stacks.items[stack].locations)
		span_for_each(frame, &selection->frames, selection->locations.items[*id].frames)
			if (frame->function == function)
				return frame->file && frame->line ? frame : NULL;
	return NULL;
}

static void find_line(const struct selection *selection, struct subtree tree,
		      struct site_in_code *site)
{
	const uint32_t function = tree.first->functions[site->focus];
	auto_tally struct tally lines = {0};
	uint64_t most = 0;

	if (selection->functions.items[function].kind <= FUNCTION_SYSTEM)
		return;
	for (const struct call *call = tree.first; call < tree.end; call++) {
		const struct report_frame *frame =
			frame_with_line(selection, call->stack, function);

		if (!frame)
			continue;
		tally_add(&lines, frame->line, call->weight);
		if (tally_weight(&lines, frame->line) > most) {
			most = tally_weight(&lines, frame->line);
			site->file = frame->file;
			site->line = frame->line;
		}
	}
}

/* A library's function gives way to the user's that called it. An unnamed one tells causes apart.
 */
static uint32_t focus_within(const struct selection *selection, const struct site_in_code *site)
{
	const uint32_t last = site->functions.count - 1;
	const uint32_t telling = telling_function(selection, site->functions.items, last + 1);
	const enum function_kind kind =
		selection->functions.items[site->functions.items[telling]].kind;
	const bool is_unnamed =
		selection->functions.items[site->functions.items[last]].kind == FUNCTION_UNNAMED;

	return kind < FUNCTION_LIBRARY || (is_unnamed && kind == FUNCTION_NATIVE) ? last : telling;
}

struct site_in_code calls_common_site(struct calls *calls)
{
	struct site_in_code site = {.focus = NO_INDEX};

	if (!calls->list.count)
		return site;
	line_up(calls);

	struct subtree tree = whole_tree(calls);
	struct subtree focus = tree;

	for (struct subtree callee = {0}; next_callee(tree, &callee);) {
		if (weight_of(callee, false) <= calls->weight / 2)
			continue;
		vec_push(&site.functions, callee.first->functions[tree.depth]);
		if ((double)weight_of(callee, true) >= FOCUS_SHARE * (double)calls->weight) {
			site.focus = focus_within(calls->selection, &site);
			focus = callee;
		}
		tree = callee;
		callee = (struct subtree){0};
	}
	if (site.focus == NO_INDEX)
		return site;

	uint64_t deeper = 0;

	for (const struct call *call = focus.first; call < focus.end; call++)
		deeper += call->own > site.focus + 1 ? call->weight : 0;
	site.spread = deeper > calls->weight - calls->weight / 4;
	find_line(calls->selection, focus, &site);
	return site;
}

struct site_in_code calls_heaviest_site(const struct calls *calls)
{
	struct site_in_code site = {.focus = NO_INDEX};
	struct call *heaviest = calls->list.items;

	if (!calls->list.count)
		return site;
	vec_for_each(call, &calls->list)
		if (call->weight > heaviest->weight)
			heaviest = call;
	for (uint32_t i = 0; i < heaviest->depth; i++)
		vec_push(&site.functions, heaviest->functions[i]);
	site.focus = telling_function(calls->selection, heaviest->functions, heaviest->depth);
	find_line(calls->selection, (struct subtree){heaviest, heaviest + 1, 0}, &site);
	return site;
}
