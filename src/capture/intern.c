/* Stores each thread, stack and name once. */
#include <string.h>

#include "base/memory.h"
#include "base/map.h"
#include "capture/names.h"
#include "capture/store.h"

/* A table of 8 MiB. Past it all is forgotten, and rows repeat, which readers allow for. */
#define MAX_INTERNED 390000

/* A key is a hash that starts from its table, or from one of these. */
enum {
	KEY_STACK_UID = STATEMENT_COUNT,
	KEY_LOCATION_UID,
};

static uint64_t key_of(unsigned int kind, uint64_t value)
{
	return hash_mix(hash_mix(0, kind), value);
}

static uint64_t remember(struct store *store, uint64_t key, uint64_t id)
{
	if (store->interned.count >= MAX_INTERNED)
		map_free(&store->interned);
	numbers_put(&store->interned, key, id);
	return id;
}

static uint64_t remember_row(struct store *store, uint64_t key)
{
	return remember(store, key, (uint64_t)sqlite3_last_insert_rowid(store->file.db));
}

uint64_t intern_name(struct store *store, enum statement table, const char *name)
{
	if (!name)
		return 0;

	const uint64_t key = hash_text(key_of(table, 0), name);
	uint64_t id;

	if (numbers_get(&store->interned, key, &id))
		return id;
	store_run(store, table, text_value(name));
	return remember_row(store, key);
}

uint64_t intern_thread(struct store *store, const struct thread *thread)
{
	const uint64_t key = hash_text(
		key_of(SQL_THREAD, (uint64_t)thread->pid << 32 | thread->tid), thread->comm);
	uint64_t id;

	if (numbers_get(&store->interned, key, &id))
		return id;
	store_run(store, SQL_THREAD, number_value(thread->pid), number_value(thread->tid),
		  text_value(thread->comm));
	return remember_row(store, key);
}

uint64_t intern_quota(struct store *store, const struct wait *wait)
{
	if (!wait->throttled_ns)
		return 0;

	const uint64_t key =
		hash_text(hash_mix(key_of(SQL_QUOTA, wait->quota_ns), wait->quota_period_ns),
			  wait->throttled_cgroup);
	uint64_t id;

	if (numbers_get(&store->interned, key, &id))
		return id;
	store_run(store, SQL_QUOTA, text_value(wait->throttled_cgroup),
		  number_if(wait->quota_ns, wait->quota_ns),
		  number_if(wait->quota_period_ns, wait->quota_period_ns));
	return remember_row(store, key);
}

static uint64_t intern_module(struct store *store, const struct module *module)
{
	uint64_t key = hash_mix(key_of(SQL_MAPPING, module->kind), module->base);
	uint64_t id;

	key = hash_text(hash_text(key, module->path), module->build_id);
	if (numbers_get(&store->interned, key, &id))
		return id;
	store_run(store, SQL_MAPPING, text_value(capture_module_kind_name(module->kind)),
		  text_value(module->path), text_value(module->build_id), id_value(module->base));
	return remember_row(store, key);
}

static uint64_t write_location(struct store *store, const struct location *location)
{
	const uint64_t mapping = intern_module(store, location->module);
	uint64_t key = hash_mix(key_of(SQL_LOCATION, mapping), location->address);
	uint64_t id;

	/* JIT code reuses addresses, so the names count too. */
	for (size_t i = 0; i < location->frame_count; i++)
		key = hash_text(key, location->frames[i].function);
	if (numbers_get(&store->interned, key, &id))
		return id;
	store_run(store, SQL_LOCATION, number_value(mapping), number_value(location->address));
	id = remember_row(store, key);
	for (size_t i = 0; i < location->frame_count; i++) {
		const struct frame *frame = &location->frames[i];
		const uint64_t symbol = intern_name(store, SQL_SYMBOL, frame->function);
		const uint64_t source = intern_name(store, SQL_SOURCE, frame->file);

		store_run(store, SQL_FRAME, number_value(id), number_value(i), id_value(symbol),
			  id_value(source), id_value(frame->line));
	}
	return id;
}

static uint64_t intern_location(struct store *store, const struct location *location)
{
	const uint64_t key = key_of(KEY_LOCATION_UID, location->uid);
	uint64_t id;

	return numbers_get(&store->interned, key, &id)
		       ? id
		       : remember(store, key, write_location(store, location));
}

static uint64_t write_stack(struct store *store, const struct stack *stack)
{
	const size_t size = (stack->count + 1) * sizeof("18446744073709551615,");
	auto_free char *list = xmalloc(size);
	size_t used = 1;
	uint64_t id;

	list[0] = '[';
	for (size_t i = 0; i < stack->count; i++)
		used += (size_t)snprintf(list + used, size - used, i ? ",%lu" : "%lu",
					 intern_location(store, stack->locations[i]));
	memcpy(list + used, "]", sizeof("]"));

	const uint64_t key =
		hash_bytes(key_of(SQL_STACK, stack->cut_cause << 1 | stack->cut), list, used);

	if (numbers_get(&store->interned, key, &id))
		return id;
	store_run(store, SQL_STACK, text_value(list), number_value(stack->cut),
		  text_value(capture_cut_name(stack->cut_cause)));
	return remember_row(store, key);
}

uint64_t intern_stack(struct store *store, const struct stack *stack)
{
	if (!stack)
		return 0;

	const uint64_t key = key_of(KEY_STACK_UID, stack->uid);
	uint64_t id;

	return numbers_get(&store->interned, key, &id)
		       ? id
		       : remember(store, key, write_stack(store, stack));
}
