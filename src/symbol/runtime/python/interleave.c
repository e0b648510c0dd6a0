#include "symbol/runtime/python/interleave.h"

#include <string.h>

#include "base/text.h"

struct python_merge {
	const struct unwound_stack *native;
	size_t next; /* of its sites */
	size_t count;
	bool overflowed;
	const struct resolved_site *sites[MAX_STACK_DEPTH];
};

static void add(struct python_merge *merge, const struct resolved_site *site)
{
	if (merge->count < MAX_STACK_DEPTH)
		merge->sites[merge->count++] = site;
	else
		merge->overflowed = true;
}

static void add_native_until(struct python_merge *merge, size_t end)
{
	while (merge->next < end)
		add(merge, merge->native->sites[merge->next++]);
}

static bool is_evaluator(const struct resolved_site *site)
{
	return starts_with(site_function(site), "_PyEval_EvalFrameDefault");
}

/*
 * The first native frame from FIRST on that holds ADDRESS, or the count. Parts of the evaluator may
 * have no name, so that decides only where a frame's extent is not known.
 */
static size_t find_evaluator(const struct unwound_stack *trace, size_t first, uint64_t address)
{
	for (size_t i = first; i < trace->count; i++) {
		const uint64_t start = trace->stack_pointers[i];
		const uint64_t end = i + 1 < trace->count ? trace->stack_pointers[i + 1] : 0;

		if (start && end && address
			    ? address >= start && address < end
			    : (!address || address >= start) && is_evaluator(trace->sites[i]))
			return i;
	}
	return trace->count;
}

/* A walk of frame pointers can pass over an evaluator, and still reach the root. */
static size_t find_interpreter(const struct unwound_stack *trace, size_t first)
{
	while (first < trace->count &&
	       trace->sites[first]->location->frames[0].role != FRAME_RUNTIME)
		first++;
	return first;
}

void python_interleave(const struct python_stack *stack, const struct python_codes *codes,
		       struct unwound_stack *trace)
{
	struct python_merge merge;
	size_t unclaimed = trace->kernel_count; /* the first native frame that may run a group */
	size_t next_site = 0;
	bool has_gap = false;

	merge.native = trace;
	merge.next = merge.count = 0;
	merge.overflowed = false;
	for (size_t i = 0; i < stack->group_count; i++) {
		const struct python_group *group = &stack->groups[i];
		const size_t evaluator = find_evaluator(trace, unclaimed, group->address);

		if (evaluator < trace->count) {
			add_native_until(&merge, evaluator);
			unclaimed = evaluator + 1;
		} else if (!trace->cut) {
			unclaimed = find_interpreter(trace, unclaimed);
			add_native_until(&merge, unclaimed);
		} else if (!has_gap) {
			add_native_until(&merge, trace->count);
			add(&merge, codes->gap);
			unclaimed = trace->count;
			has_gap = true;
		}
		while (next_site < group->end)
			add(&merge, stack->sites[next_site++]);
		add_native_until(&merge, unclaimed);
	}
	for (; stack->ending == PYTHON_BROKEN && unclaimed < trace->count; unclaimed++) {
		add_native_until(&merge, unclaimed);
		if (is_evaluator(trace->sites[unclaimed]))
			add(&merge, codes->unnamed);
	}
	if (stack->ending != PYTHON_TOO_DEEP)
		add_native_until(&merge, trace->count);

	memcpy(trace->sites, merge.sites, merge.count * sizeof(*merge.sites));
	trace->count = merge.count;
	if (merge.overflowed || stack->ending == PYTHON_TOO_DEEP)
		trace->cut = CUT_DEPTH;
	else if (stack->ending == PYTHON_WHOLE && stack->site_count)
		trace->cut = CUT_NONE;
}
