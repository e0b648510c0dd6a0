#include "symbol/unwind/startup.h"

#include "base/memory.h"

#define MAX_CALLERS 3
#define MAX_REMEMBERED 4096
/* The program's own file is sought among this many of a chain's outermost frames. */
#define FRAMES_SEARCHED 4

struct startup_callers {
	size_t count;
	/* Innermost first. Each holds a reference to its location. */
	struct resolved_site sites[MAX_CALLERS];
};

static bool is_startup_code(const struct resolved_site *site)
{
	return site->flags & (SITE_NEAR_ROOT | SITE_MAYBE_ROOT);
}

static uint64_t key_of(const struct resolved_site *callee,
		       const struct resolved_site *in_outermost_file)
{
	return hash_mix(callee->location->uid << 32, in_outermost_file->location->module->uid);
}

static void remember(struct startups *startups, uint64_t key,
		     const struct resolved_site *const *sites, size_t count)
{
	struct startup_callers *callers = xcalloc(1, sizeof(*callers));

	if (startups->callers.count == MAX_REMEMBERED)
		startups_free(startups);
	for (; callers->count < count; sites++) {
		(*sites)->location->references++;
		callers->sites[callers->count++].location = (*sites)->location;
	}
	map_put(&startups->callers, key, callers);
}

static void learn(struct startups *startups, const struct unwound_stack *trace)
{
	const struct resolved_site *const *end = trace->sites + trace->count;

	for (size_t count = 1; count <= MAX_CALLERS && count < trace->count; count++) {
		const struct resolved_site *const *callers = end - count;
		const struct resolved_site *callee = callers[-1];

		/* The key must tell the file of every caller. */
		if (!is_startup_code(callee) ||
		    callee->location->module != end[-2]->location->module)
			return;

		const uint64_t key = key_of(callee, end[-1]);

		if (!map_get(&startups->callers, key))
			remember(startups, key, callers, count);
	}
}

static void complete(const struct startups *startups, struct unwound_stack *trace)
{
	const struct resolved_site *const *end = trace->sites + trace->count;
	const struct startup_callers *callers = NULL;

	for (size_t back = 1; !callers && back <= FRAMES_SEARCHED && back <= trace->count; back++)
		callers = map_get(&startups->callers, key_of(end[-1], *(end - back)));
	for (size_t i = 0; callers && i < callers->count && trace->count < MAX_STACK_DEPTH; i++) {
		trace->stack_pointers[trace->count] = 0;
		trace->sites[trace->count++] = &callers->sites[i];
	}
}

void startups_apply(struct startups *startups, struct unwound_stack *trace)
{
	if (trace->cut)
		return;
	if (!trace->ends_in_chain)
		learn(startups, trace);
	else if (startups->callers.count)
		complete(startups, trace);
}

void startups_free(struct startups *startups)
{
	map_for_each(entry, &startups->callers) {
		struct startup_callers *callers = entry->value;

		for (size_t i = 0; i < callers->count; i++)
			location_release(callers->sites[i].location);
		free(callers);
	}
	map_free(&startups->callers);
}
