/*
 * Two walks tell a frame's shape: from the function's start to the address, which shows what has
 * been pushed, and from the address to a return, which shows what will be popped. The first fails
 * behind a switch or where the start is unknown, and the second where nothing returns.
 */
#include "symbol/unwind/inference.h"

#include <sys/param.h>

#include "arch/scan.h"
#include "base/map.h"
#include "base/memory.h"

#define MAX_INSTRUCTIONS 4096 /* in one walk */
#define MAX_SEARCHED_BYTES (64U << 20)
#define BLOCK_BYTES (64U << 10)
#define STARTS_TRIED 3
#define EPILOGUE_INSTRUCTIONS 6
/* How far a function of unknown size is taken to reach, on either side of the address. */
#define REACH_BYTES 16384

void text_find_starts(const struct text *text, struct function_starts *starts)
{
	const uint64_t first = text->segment.address;
	const uint64_t size = MIN(text->segment.size, MAX_SEARCHED_BYTES);
	auto_free uint8_t *block = xmalloc(BLOCK_BYTES + CODE_REFERENCE_BYTES);
	auto_free uint8_t *seen = xcalloc(size / 8 + 1, 1);

	for (uint64_t at = 0; at < size; at += BLOCK_BYTES) {
		const size_t count = text_read_block(text, first + at, block,
						     BLOCK_BYTES + CODE_REFERENCE_BYTES);

		for (size_t i = 0; i + CODE_REFERENCE_BYTES <= count; i++) {
			const uint64_t target = arch_code_reference(block + i, first + at + i);
			const uint64_t into = target - first;

			if (!target || into >= size || seen[into / 8] & 1 << into % 8)
				continue;
			seen[into / 8] |= 1 << into % 8;
			vec_push(&starts->all, (struct function_start){target});
		}
	}
	sort_by_start(&starts->all);
}

struct paths {
	VEC(struct frame_state) list;
};

/* Visits each instruction once, by the path with the fewest calls, since one may not return. */
struct flow_walk {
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

static enum path_step visit(struct flow_walk *walk, struct frame_state *state)
{
	uint64_t target = 0;
	const enum path_step step = frame_state_step(state, walk->text, &target);

	if (step == PATH_BRANCH) {
		struct frame_state taken = *state;

		taken.address = target;
		vec_push(&walk->sure.list, taken);
	}
	if (step == PATH_ON || step == PATH_BRANCH)
		vec_push(&walk->sure.list, *state);
	else if (step == PATH_PERHAPS)
		vec_push(&walk->doubtful.list, *state);
	return step;
}

static bool is_known(const struct frame_rule *rule)
{
	return rule->top.kind;
}

static struct frame_rule walk_from_start(const struct inference_query *query, uint64_t start,
					 uint64_t end)
{
	auto_with(flow_walk_free) struct flow_walk walk = {.text = query->text};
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
		if (visit(&walk, &state) == PATH_PERHAPS && state.address == query->address &&
		    query->in_call &&
		    (query->end || !frame_state_left_function(&state, query->text)))
			return frame_state_rule_here(&state);
	}
	return (struct frame_rule){};
}

static struct frame_rule walk_from_likely_starts(const struct inference_query *query,
						 uint64_t *found)
{
	size_t index = count_starting_by(&query->starts->all, query->address - query->in_call);

	for (int tried = 0; index-- && tried < STARTS_TRIED; tried++) {
		const uint64_t start = query->starts->all.items[index].start;

		if (query->address - start > REACH_BYTES)
			break;

		const struct frame_rule rule =
			walk_from_start(query, start, query->address + REACH_BYTES);

		if (is_known(&rule)) {
			*found = start;
			return rule;
		}
	}
	return (struct frame_rule){};
}

struct ways_out {
	struct frame_rule by_return;
	struct frame_rule by_jump; /* which may also be a computed goto */
	bool halts;
};

static struct ways_out walk_to_return(const struct inference_query *query)
{
	auto_with(flow_walk_free) struct flow_walk walk = {.text = query->text};
	struct ways_out exits = {};
	struct frame_state state;

	frame_state_init(&state, query->address);
	if (query->in_call)
		frame_state_note_call(&state);
	vec_push(&walk.sure.list, state);
	while (!is_known(&exits.by_return) && next_state(&walk, &state)) {
		const enum path_step step = visit(&walk, &state);

		if (step == PATH_RETURN)
			exits.by_return = frame_state_rule_at_start(&state);
		else if (step == PATH_ANYWHERE && !is_known(&exits.by_jump))
			exits.by_jump = frame_state_rule_at_start(&state);
		exits.halts |= step == PATH_HALT;
	}
	return exits;
}

static struct inference inference_of(const struct frame_rule *rule, uint64_t start)
{
	return (struct inference){is_known(rule) ? unwind_rule_new(*rule) : NULL, start};
}

static struct inference walk_both_ways(const struct inference_query *query)
{
	uint64_t start = query->end ? query->start : 0;
	const struct frame_rule found = query->end ? walk_from_start(query, start, query->end)
						   : walk_from_likely_starts(query, &start);
	const bool is_framed =
		found.top.base == REGISTER_FP && found.top.offset == FRAME_RECORD_BYTES;
	const bool may_be_first =
		query->in_call && arch_follows_first_call(query->text, query->address);

	if (is_known(&found) && !may_be_first && (query->end || is_framed))
		return inference_of(&found, start);

	const struct ways_out exits = walk_to_return(query);
	const struct term top = exits.by_return.top;

	if (is_known(&exits.by_return)) {
		/* The first walk came from the function before, through a call that never returns.
		 */
		if (!query->end && top.base == found.top.base && top.offset != found.top.offset)
			start = 0;
		return inference_of(&exits.by_return, start);
	}
	if (may_be_first && exits.halts)
		return (struct inference){unwind_rule_new((struct frame_rule){}), start};
	return inference_of(is_known(&found) ? &found : &exits.by_jump, start);
}

struct inference infer_frame(const struct inference_query *query)
{
	const struct frame_rule signal_rule = arch_signal_return_rule(query->text, query->address);

	return is_known(&signal_rule) ? inference_of(&signal_rule, 0) : walk_both_ways(query);
}

struct frame_rule infer_epilogue(struct text *text, uint64_t address)
{
	struct frame_state state;
	uint64_t target;

	frame_state_init(&state, address);
	for (int i = 0; i < EPILOGUE_INSTRUCTIONS; i++) {
		const enum path_step step = frame_state_step(&state, text, &target);

		if (step == PATH_RETURN)
			return frame_state_rule_at_start(&state);
		if (step != PATH_ON && step != PATH_BRANCH)
			break;
	}
	return (struct frame_rule){0};
}
