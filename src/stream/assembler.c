#include "stream/assembler.h"

#include <string.h>
#include <sys/param.h>

#include "os/clock.h"
#include "base/vec.h"

/* Older records are named at once, so that address spaces need no long history. */
#define UNNAMED_LIFETIME_NS (5 * NS_PER_S)
/* So long after its deadline, a window's verdict is taken to be lost. */
#define VERDICT_PATIENCE_NS (10 * NS_PER_S)
/* Room is made for this part of the limit at a time. */
#define EVICTION_DIVISOR 8

struct pending_window {
	struct record_list records;
	struct record *wake;
	uint64_t deadline;
	uint64_t last_heard;
	uint64_t forgotten_until; /* the assembler's, when this was made */
	uint64_t oldest_unnamed;  /* or PG_NEVER */
	uint64_t waiting_since;	  /* likewise */
	bool lost_samples;
	/* A window that was passed on while open: its records are not held. */
	int64_t id;
	struct window open;
};

static struct pending_window *pending_of(struct assembler *assembler, uint64_t token,
					 uint64_t deadline)
{
	struct pending_window *pending = map_get(&assembler->windows, token);

	if (!pending) {
		pending = xcalloc(1, sizeof(*pending));
		pending->forgotten_until = assembler->forgotten_until;
		pending->oldest_unnamed = PG_NEVER;
		pending->waiting_since = PG_NEVER;
		map_put(&assembler->windows, token, pending);
		assembler->bytes += sizeof(*pending);
	}
	pending->last_heard = assembler->now;
	pending->deadline = MAX(pending->deadline, deadline);
	return pending;
}

/* Of RECORD, which may be NULL, and of the wake-up that it owns. */
static size_t size_of(const struct record *record)
{
	return record ? record->size + size_of(record->wake) : 0;
}

static struct record *take_wake(struct assembler *assembler, struct pending_window *pending)
{
	assembler->bytes -= size_of(pending->wake);
	return take(pending->wake);
}

static struct record *release(struct assembler *assembler, struct pending_window *pending)
{
	struct record *record = record_list_take(&pending->records);

	assembler->bytes -= size_of(record);
	return record;
}

static void pending_free(struct assembler *assembler, struct pending_window *pending)
{
	for (struct record *record; (record = release(assembler, pending));)
		record_free(record);
	record_free(take_wake(assembler, pending));
	assembler->bytes -= sizeof(*pending);
	free(pending);
}

struct record *assembler_shrink(struct assembler *assembler, struct record *record)
{
	if (record->named)
		return record;
	assembler->ops->name(assembler, record);

	const bool is_sample = record->kind == RECORD_SAMPLE;
	const char *text = is_sample ? record->sample.data_mapping : record->wait.throttled_cgroup;
	const char *name = is_sample ? record->sample.resource.name : record->wait.resource.name;
	const size_t text_size = text ? strlen(text) + 1 : 0;
	const size_t name_size = name ? strlen(name) + 1 : 0;
	struct record *small = xmalloc(sizeof(*small) + text_size + name_size);
	char *space = (char *)small->space;

	*small = *record;
	small->size = sizeof(*small) + text_size + name_size;
	small->named = true;
	small->wake = NULL;
	small->raw = (struct raw_stack){0};
	if (text)
		*(is_sample ? &small->sample.data_mapping : &small->wait.throttled_cgroup) =
			memcpy(space, text, text_size);
	if (name)
		(is_sample ? &small->sample.resource : &small->wait.resource)->name =
			memcpy(space + text_size, name, name_size);
	record_free(record->wake);
	free(record);
	return small;
}

static void pass_on(struct assembler *assembler, int64_t id, struct record *record)
{
	if (!record->named)
		assembler->ops->name(assembler, record);
	assembler->ops->add_record(assembler, id, record);
	record_free(record);
}

static void hold(struct assembler *assembler, struct pending_window *pending, struct record *record)
{
	if (pending->id) {
		pass_on(assembler, pending->id, record);
		return;
	}
	if (record->urgent || assembler->keeps_all || assembler->bytes > assembler->byte_limit / 2)
		record = assembler_shrink(assembler, record);
	if (!record->named && record->time < pending->oldest_unnamed)
		pending->oldest_unnamed = record->time;
	if (record->kind == RECORD_WAIT)
		pending->waiting_since = MIN(pending->waiting_since, record->wait.start);
	assembler->bytes += size_of(record);
	record_list_add(&pending->records, record);
}

/* Returns the time of the oldest thing that is left, or PG_NEVER. */
static uint64_t evict_before(struct assembler *assembler, uint64_t time)
{
	VEC(uint64_t) silent = {0};
	uint64_t oldest = PG_NEVER;

	map_for_each(entry, &assembler->windows) {
		struct pending_window *pending = entry->value;
		const struct record *first;

		if (pending->id)
			continue;
		while ((first = pending->records.first) && first->time < time) {
			assembler->lost.value[first->kind == RECORD_SAMPLE ? COUNTER_SAMPLES_LOST
									   : COUNTER_WAITS_LOST]++;
			pending->lost_samples = true;
			record_free(release(assembler, pending));
		}
		if (first || pending->last_heard >= time) {
			oldest = MIN(oldest, first ? first->time : pending->last_heard);
			continue;
		}
		vec_push(&silent, entry->key);
		if (pending->lost_samples)
			assembler->forgotten_until =
				MAX(assembler->forgotten_until, pending->last_heard + 1);
	}
	vec_for_each(token, &silent)
		pending_free(assembler, map_remove(&assembler->windows, *token));
	vec_free(&silent);
	return oldest;
}

/* The oldest go, or windows that never end would keep all later ones from having records. */
static void make_room(struct assembler *assembler)
{
	const size_t goal = assembler->byte_limit - assembler->byte_limit / EVICTION_DIVISOR;
	uint64_t oldest = evict_before(assembler, 0);

	while (assembler->bytes > goal && oldest != PG_NEVER)
		oldest = evict_before(assembler,
				      oldest + (assembler->now - oldest) / EVICTION_DIVISOR + 1);
}

/* A sweep on another CPU can read the times in mid-update. They must still add up. */
static void balance_times(struct window *window)
{
	__u64 *const parts[] = {&window->times.blocked, &window->times.runnable,
				&window->times.running};
	uint64_t left = window->duration_ns;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		*parts[i] = MIN(*parts[i], left);
		left -= *parts[i];
	}
	window->times.unsampled = left;
	window->after_ns = MIN(window->after_ns, window->duration_ns);
}

/* A tick can land between the reading of a window's end and the closing of its gate. */
static bool is_inside(const struct record *record, const struct window *window)
{
	const uint64_t time = record->kind == RECORD_WAIT ? record->wait.start : record->time;

	return time >= window->start && time - window->start <= window->duration_ns;
}

static void keep(struct assembler *assembler, struct pending_window *pending, struct window *window)
{
	const uint64_t forgotten_until =
		pending ? pending->forgotten_until : assembler->forgotten_until;

	window->lost_samples |=
		(pending && pending->lost_samples) || window->start < forgotten_until;
	if (pending && pending->id) {
		const uint64_t end = window->start + window->duration_ns;

		window->start = MIN(pending->open.start, end);
		window->duration_ns = end - window->start;
		balance_times(window);
		assembler->ops->update_window(assembler, pending->id, window);
		return;
	}
	balance_times(window);

	const int64_t id = assembler->ops->add_window(assembler, window);
	struct record_list waits = {0};

	assembler->ops->add_before(assembler, id, window);
	for (struct record *record; pending && (record = release(assembler, pending));) {
		if (!is_inside(record, window)) {
			record_free(record);
		} else if (record->kind == RECORD_WAIT) {
			record = assembler_shrink(assembler, record);
			assembler->ops->add_record(assembler, id, record);
			record_list_add(&waits, record);
		} else {
			pass_on(assembler, id, record);
		}
	}
	assembler->ops->end_window(assembler, id, window, waits.first);
	record_list_free(&waits);
}

static void hand_on(struct assembler *assembler, struct pending_window *pending,
		    const struct window_verdict *ending)
{
	struct pending_window *successor =
		pending_of(assembler, ending->successor, pending->deadline);

	successor->lost_samples |= pending->lost_samples;
	for (struct record *record; (record = release(assembler, pending));) {
		if (record->kind == RECORD_SAMPLE && record->time >= ending->successor_from)
			hold(assembler, successor, record);
		else
			record_free(record);
	}
	/* The successor opened no later than now, so it ends within as long again. */
	if (successor->deadline != PG_NEVER)
		successor->deadline += ending->window.duration_ns;
}

static void begin_early(struct assembler *assembler, struct record *record)
{
	struct pending_window *pending = pending_of(assembler, record->token, PG_NEVER);

	pending->open = record->ending.window;
	pending->open.label = pending->open.cgroup = NULL;
	pending->id = assembler->ops->add_window(assembler, &pending->open);
	assembler->ops->add_before(assembler, pending->id, &pending->open);
	for (struct record *held; (held = release(assembler, pending));)
		pass_on(assembler, pending->id, held);
}

static void end_window(struct assembler *assembler, struct record *record)
{
	struct pending_window *pending = map_remove(&assembler->windows, record->token);

	if (record->ending.verdict == VERDICT_KEEP)
		keep(assembler, pending, &record->ending.window);
	else if (pending && record->ending.successor)
		hand_on(assembler, pending, &record->ending);
	if (pending)
		pending_free(assembler, pending);
}

void assembler_add(struct assembler *assembler, struct record *record)
{
	assembler->now = MAX(assembler->now, record->time);
	if (assembler->bytes > assembler->byte_limit)
		make_room(assembler);
	if (record->kind == RECORD_WINDOW) {
		if (record->ending.verdict == VERDICT_STILL_OPEN)
			begin_early(assembler, record);
		else
			end_window(assembler, record);
		record_free(record);
		return;
	}

	struct pending_window *pending = pending_of(assembler, record->token, record->deadline);

	if (record->kind == RECORD_LOSS) {
		pending->lost_samples = true;
		record_free(record);
	} else if (record->kind == RECORD_WAKE) {
		record_free(take_wake(assembler, pending));
		pending->wake = record;
		assembler->bytes += size_of(record);
	} else {
		if (record->kind == RECORD_WAIT && pending->wake &&
		    pending->wake->time >= record->wait.start)
			record->wake = take_wake(assembler, pending);
		hold(assembler, pending, record);
	}
}

static void name_all(struct assembler *assembler, struct pending_window *pending)
{
	struct record_list named = {0};

	for (struct record *record; (record = release(assembler, pending));)
		record_list_add(&named, assembler_shrink(assembler, record));
	assembler->bytes += named.bytes;
	pending->records = named;
	pending->oldest_unnamed = PG_NEVER;
}

uint64_t assembler_tidy(struct assembler *assembler, uint64_t now)
{
	VEC(uint64_t) orphans = {0};
	uint64_t oldest = now;

	assembler->waiting_since = PG_NEVER;
	map_for_each(entry, &assembler->windows) {
		struct pending_window *pending = entry->value;

		assembler->waiting_since = MIN(assembler->waiting_since, pending->waiting_since);
		if (pending->id && now > pending->open.start) {
			pending->open.duration_ns = now - pending->open.start;
			assembler->ops->update_window(assembler, pending->id, &pending->open);
		} else if (pending->deadline < now &&
			   now - pending->deadline > VERDICT_PATIENCE_NS) {
			vec_push(&orphans, entry->key);
		} else if (pending->oldest_unnamed < now &&
			   now - pending->oldest_unnamed > UNNAMED_LIFETIME_NS) {
			name_all(assembler, pending);
		} else if (pending->oldest_unnamed < oldest) {
			oldest = pending->oldest_unnamed;
		}
	}
	/* The kernel has counted these windows as lost, or they were not to be kept. */
	vec_for_each(token, &orphans)
		pending_free(assembler, map_remove(&assembler->windows, *token));
	vec_free(&orphans);
	return oldest;
}

void assembler_restart(struct assembler *assembler, uint64_t now)
{
	map_for_each(entry, &assembler->windows) {
		struct pending_window *pending = entry->value;

		if (!pending->id)
			continue;
		pending->open.start = now;
		pending->open.duration_ns = 0;
		pending->id = assembler->ops->add_window(assembler, &pending->open);
	}
}

void assembler_free(struct assembler *assembler)
{
	map_for_each(entry, &assembler->windows)
		pending_free(assembler, entry->value);
	map_free(&assembler->windows);
}
