/*
 * Two walks tell a frame's shape: from the function's start to the address, which shows what has
 * been pushed, and from the address to a return, which shows what will be popped. The first fails
 * behind a switch or where the start is unknown, and the second where nothing returns.
 */
#include "symbol/inference.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/vec.h"
#include "arch/x86/frame.h"

#define MAX_INSTRUCTIONS 4096 /* in one walk */
#define STARTS_TRIED 3
/* How far a function of unknown size is taken to reach, on either side of the address. */
#define REACH_BYTES 16384

struct paths {
	VEC(struct frame_state) list;
};

/* Visits each instruction once, by the path with the fewest calls, since one may not return. */
struct flow_walk {
	struct disassembler *disassembler;
	struct text *text;
	struct paths sure;
	struct paths doubtful;
	size_t next_doubtful;
	struct map visited;
};

static void flow_walk_free(struct flow_walk *walk)
{
	vec_free(&walk->sure.list);
	vec_free(&walk->doubtful.list);
	map_free(&walk->visited);
}

/* Gives the state before the next instruction to visit. */
static bool next_state(struct flow_walk *walk, struct frame_state *state)
{
	while (walk->visited.count < MAX_INSTRUCTIONS) {
		if (walk->sure.list.count)
			*state = walk->sure.list.items[--walk->sure.list.count];
		else if (walk->next_doubtful < walk->doubtful.list.count)
			*state = walk->doubtful.list.items[walk->next_doubtful++];
		else
			return false;
		if (!map_get(&walk->visited, state->address)) {
			map_put(&walk->visited, state->address, walk);
			return true;
		}
	}
	return false;
}

static enum flow visit(struct flow_walk *walk, struct frame_state *state)
{
	uint64_t target = 0;
	const enum flow flow = frame_state_step(state, walk->disassembler, walk->text, &target);

	if (flow == FLOW_BRANCH) {
		struct frame_state taken = *state;

		taken.address = target;
		vec_push(&walk->sure.list, taken);
	}
	if (flow == FLOW_ON || flow == FLOW_BRANCH)
		vec_push(&walk->sure.list, *state);
	else if (flow == FLOW_PERHAPS)
		vec_push(&walk->doubtful.list, *state);
	return flow;
}

static struct unwind_rule *walk_from_start(const struct inference_query *query,
					   struct disassembler *disassembler, uint64_t start,
					   uint64_t end)
{
	auto_with(flow_walk_free) struct flow_walk walk = {.disassembler = disassembler,
							   .text = query->text};
	struct frame_state state;

	frame_state_init(&state, start);
	vec_push(&walk.sure.list, state);
	while (next_state(&walk, &state)) {
		if (!query->end && frame_state_left_function(&state, query->text))
			continue;
		if (!query->in_call && state.address == query->address)
			return frame_state_rule_here(&state);
		if (state.address < start || state.address >= end)
			continue;
		/* What follows a call that never returns may be reached with another frame. */
		if (visit(&walk, &state) == FLOW_PERHAPS && state.address == query->address &&
		    query->in_call &&
		    (query->end || !frame_state_left_function(&state, query->text)))
			return frame_state_rule_here(&state);
	}
	return NULL;
}

static struct inference walk_from_likely_starts(const struct inference_query *query,
						struct disassembler *disassembler)
{
	size_t index = count_starting_by(&query->starts->all, query->address - query->in_call);

	for (int tried = 0; index-- && tried < STARTS_TRIED; tried++) {
		const uint64_t start = query->starts->all.items[index].start;

		if (query->address - start > REACH_BYTES)
			break;

		struct unwind_rule *rule =
			walk_from_start(query, disassembler, start, query->address + REACH_BYTES);

		if (rule)
			return (struct inference){rule, start};
	}
	return (struct inference){0};
}

struct exits {
	struct unwind_rule *by_return;
	struct unwind_rule *by_jump; /* which may also be a computed goto */
	bool halts;
};

static struct exits walk_to_return(const struct inference_query *query,
				   struct disassembler *disassembler)
{
	auto_with(flow_walk_free) struct flow_walk walk = {.disassembler = disassembler,
							   .text = query->text};
	struct exits exits = {0};
	struct frame_state state;

	frame_state_init(&state, query->address);
	if (query->in_call)
		frame_state_note_call(&state);
	vec_push(&walk.sure.list, state);
	while (!exits.by_return && next_state(&walk, &state)) {
		const enum flow flow = visit(&walk, &state);

		if (flow == FLOW_RETURN)
			exits.by_return = frame_state_rule_at_start(&state);
		else if (flow == FLOW_ANYWHERE && !exits.by_jump)
			exits.by_jump = frame_state_rule_at_start(&state);
		exits.halts |= flow == FLOW_HALT;
	}
	return exits;
}

static struct inference walk_both_ways(const struct inference_query *query,
				       struct disassembler *disassembler)
{
	struct inference found = {.start = query->start};

	if (query->end)
		found.rule = walk_from_start(query, disassembler, query->start, query->end);
	else
		found = walk_from_likely_starts(query, disassembler);

	const bool may_be_first =
		query->in_call && x86_follows_first_call(query->text, query->address);

	if (found.rule && !may_be_first &&
	    (query->end || unwind_rule_uses_frame_pointer(found.rule)))
		return found;

	const struct exits exits = walk_to_return(query, disassembler);
	struct unwind_rule *best = exits.by_return ?: found.rule ?: exits.by_jump;

	/* The walk came from the function before, through a call that never returns. */
	if (!query->end && found.rule && unwind_rules_conflict(found.rule, best))
		found.start = 0;
	if (may_be_first && exits.halts && !exits.by_return)
		best = unwind_rule_outermost();
	if (best != found.rule)
		unwind_rule_free(found.rule);
	if (best != exits.by_jump)
		unwind_rule_free(exits.by_jump);
	return (struct inference){best, found.start};
}

struct inference infer_frame(const struct inference_query *query)
{
	struct inference found = {.rule = x86_signal_return_rule(query->text, query->address)};
	struct disassembler disassembler;

	if (found.rule || !disassembler_open(&disassembler))
		return found;
	found = walk_both_ways(query, &disassembler);
	disassembler_close(&disassembler);
	return found;
}
