#include "model/record.h"

#include "base/memory.h"

#define CACHE_LINE_BYTES 64
#define PREFETCHED_BYTES 1024

struct record *record_new(enum record_kind kind, uint64_t time, size_t space)
{
	struct record *record = xmalloc(sizeof(*record) + space);

	*record = (struct record){.size = sizeof(*record) + space, .kind = kind, .time = time};
	return record;
}

struct record *record_of_period(enum record_kind kind, struct period period)
{
	struct record *record = record_new(kind, period.until, 0);

	record->period = period;
	return record;
}

void record_free(struct record *record)
{
	if (!record)
		return;
	if (record_is_sample(record))
		stack_release(record->sample.stack);
	if (record->kind == RECORD_WAIT || record->kind == RECORD_THREAD_WAIT) {
		stack_release(record->wait.stack);
		stack_release(record->wait.waker_stack);
	}
	free(record->wake);
	free(record);
}

void record_list_add(struct record_list *list, struct record *record)
{
	record->next = NULL;
	record_list_join(list, &(struct record_list){record, record, record->size});
}

void record_list_join(struct record_list *list, struct record_list *from)
{
	if (!from->first)
		return;
	if (list->first)
		list->last->next = from->first;
	else
		list->first = from->first;
	list->last = from->last;
	list->bytes += from->bytes;
	*from = (struct record_list){0};
}

/* A queued record has left the cache. Its header, registers and chains come first. */
static void prefetch(const struct record *record)
{
	for (size_t offset = 0; record && offset < PREFETCHED_BYTES; offset += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *)record + offset);
}

struct record *record_list_take(struct record_list *list)
{
	struct record *record = list->first;

	if (record) {
		list->first = record->next;
		prefetch(list->first);
		list->bytes -= record->size;
	}
	return record;
}

void record_list_free(struct record_list *list)
{
	while (list->first)
		record_free(record_list_take(list));
}
