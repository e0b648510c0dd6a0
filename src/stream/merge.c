#include "stream/merge.h"

void merge_add(struct merge *merge, size_t source, uint64_t time)
{
	const struct merge_entry entry = {time, source};
	size_t at = merge->heap.count;

	vec_push(&merge->heap, entry);
	for (; at && merge->heap.items[(at - 1) / 2].time > time; at = (at - 1) / 2)
		merge->heap.items[at] = merge->heap.items[(at - 1) / 2];
	merge->heap.items[at] = entry;
}

static void sink(struct merge *merge, struct merge_entry entry)
{
	struct merge_entry *heap = merge->heap.items;
	const size_t count = merge->heap.count;
	size_t at = 0;

	for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
		if (child + 1 < count)
			child += heap[child + 1].time < heap[child].time;
		if (entry.time <= heap[child].time)
			break;
		heap[at] = heap[child];
	}
	heap[at] = entry;
}

void merge_advance(struct merge *merge, uint64_t time)
{
	sink(merge, (struct merge_entry){time, merge->heap.items[0].source});
}

void merge_remove(struct merge *merge)
{
	merge->heap.count--;
	sink(merge, merge->heap.items[merge->heap.count]);
}

void merge_free(struct merge *merge)
{
	vec_free(&merge->heap);
}
