#include "symbol/names/kernel_programs.h"

#include <pthread.h>

#include "base/memory.h"
#include "os/clock.h"

#define BUCKET_BYTES 4096
/* No sample waits so long to be named. */
#define REPLACED_FOR_NS (120 * NS_PER_S)
/* Against a machine that loads programs without end. */
#define MOST_IN_A_BUCKET 256

/* One that crosses buckets is in each of them. */
struct kernel_program {
	struct kernel_program *older;
	uint64_t start;
	uint64_t length;
	uint64_t time;
	uint64_t replaced_at; /* or 0 */
	char *name;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map buckets; /* each one's newest program */
static _Atomic uint64_t version;
static _Atomic uint64_t complete_since;

static void forget_replaced(struct kernel_program *newest)
{
	size_t count = 1;

	for (struct kernel_program **link = &newest->older, *at; (at = *link);) {
		if (!at->replaced_at && at->start < newest->start + newest->length &&
		    newest->start < at->start + at->length)
			at->replaced_at = newest->time;
		if (count < MOST_IN_A_BUCKET &&
		    (!at->replaced_at || newest->time < at->replaced_at + REPLACED_FOR_NS)) {
			link = &at->older;
			count++;
			continue;
		}
		*link = at->older;
		free(at->name);
		free(at);
	}
}

void kernel_programs_add(const struct tracking *record)
{
	if (!record->name || !record->length)
		return;
	pthread_mutex_lock(&lock);
	for (uint64_t bucket = record->start / BUCKET_BYTES;
	     bucket <= (record->start + record->length - 1) / BUCKET_BYTES; bucket++) {
		struct kernel_program *program = xmalloc(sizeof(*program));

		*program = (struct kernel_program){.older = map_get(&buckets, bucket),
						   .start = record->start,
						   .length = record->length,
						   .time = record->time,
						   .name = xstrdup(record->name)};
		map_put(&buckets, bucket, program);
		forget_replaced(program);
	}
	version++;
	pthread_mutex_unlock(&lock);
}

void kernel_programs_note_gap(uint64_t time)
{
	pthread_mutex_lock(&lock);
	if (time > complete_since)
		complete_since = time;
	pthread_mutex_unlock(&lock);
}

uint64_t kernel_programs_complete_since(void)
{
	return complete_since;
}

uint64_t kernel_programs_version(void)
{
	return version;
}

char *kernel_programs_find(uint64_t address, uint64_t time, struct validity *validity)
{
	char *name = NULL;

	pthread_mutex_lock(&lock);
	for (const struct kernel_program *at = map_get(&buckets, address / BUCKET_BYTES);
	     at && !name; at = at->older) {
		if (address - at->start >= at->length)
			continue;
		if (at->time > time) {
			validity_narrow(validity, 0, at->time);
		} else {
			validity_narrow(validity, at->time, UINT64_MAX);
			name = xstrdup(at->name);
		}
	}
	pthread_mutex_unlock(&lock);
	return name;
}
