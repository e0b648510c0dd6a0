#include "report/load/turns.h"

#include "report/common/outline.h"

#define TURN_BYTES (ENTRY_BYTES + sizeof(struct tally_entry) + sizeof(struct report_turn))

static uint32_t shared_functions(const struct selection *selection, uint32_t a, uint32_t b)
{
	const uint32_t *of_a = outline_functions(selection, a);
	const uint32_t *of_b = outline_functions(selection, b);
	const uint32_t depth_a = selection->paths.items[a].outline.functions.count;
	const uint32_t depth_b = selection->paths.items[b].outline.functions.count;
	uint32_t count = a == b ? depth_a : 0;

	while (count < depth_a && count < depth_b && of_a[count] == of_b[count])
		count++;
	return count;
}

void turns_add(struct turn_counter *counter, struct loader *loader, uint64_t sequence,
	       uint32_t stack, uint64_t samples)
{
	const struct selection *selection = loader->selection;
	struct last_sample *last = &counter->last[sequence % FOLLOWED_THREADS];
	const uint32_t path = stack_path(selection, stack);
	const size_t known = counter->turns.entries.count;

	if (path == NO_INDEX)
		return;

	const uint32_t shared = last->sequence == sequence
					? shared_functions(selection, last->path, path)
					: NO_INDEX;

	tally_add(&counter->turns, (uint64_t)path << 32 | shared, samples);
	*last = (struct last_sample){sequence, path};
	if (counter->turns.entries.count > known)
		load_charge(loader, TURN_BYTES);
}

static int compare_keys(const void *left, const void *right)
{
	return order(((const struct tally_entry *)left)->key,
		     ((const struct tally_entry *)right)->key);
}

void turns_settle(struct turn_counter *counter, struct selection *selection)
{
	vec_sort(&counter->turns.entries, compare_keys);
	vec_for_each(entry, &counter->turns.entries) {
		struct index_span *span = &selection->paths.items[entry->key >> 32].turns;

		if (!span->count++)
			span->first = selection->turns.count;
		vec_push(&selection->turns,
			 (struct report_turn){(uint32_t)entry->key, entry->count, entry->weight});
	}
	tally_free(&counter->turns);
}
