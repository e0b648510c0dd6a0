#include "report/common/tally.h"

#include "base/map.h"
#include "base/vec.h"

void tally_add(struct tally *tally, uint64_t key, uint64_t weight)
{
	uint64_t index;

	if (!numbers_get(&tally->indexes, key, &index)) {
		index = tally->entries.count;
		numbers_put(&tally->indexes, key, index);
		vec_push(&tally->entries, (struct tally_entry){.key = key});
	}

	struct tally_entry *entry = &tally->entries.items[index];

	entry->weight += weight;
	entry->count++;
	tally->total += weight;
}

uint64_t tally_weight(const struct tally *tally, uint64_t key)
{
	uint64_t index;

	return numbers_get(&tally->indexes, key, &index) ? tally->entries.items[index].weight : 0;
}

static int compare_entries(const void *left, const void *right)
{
	const struct tally_entry *a = left;
	const struct tally_entry *b = right;

	return order(b->weight, a->weight) ?: order(a->key, b->key);
}

void tally_sort(struct tally *tally)
{
	map_free(&tally->indexes);
	vec_sort(&tally->entries, compare_entries);
}

struct tally_entry tally_top(const struct tally *tally)
{
	struct tally_entry top = {0};

	vec_for_each(entry, &tally->entries)
		if (!top.count || entry->weight > top.weight)
			top = *entry;
	return top;
}

void tally_free(struct tally *tally)
{
	map_free(&tally->indexes);
	vec_free(&tally->entries);
	tally->total = 0;
}
