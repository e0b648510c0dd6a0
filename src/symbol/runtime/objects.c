#include "symbol/runtime/objects.h"

#include <string.h>
#include <sys/param.h>

#include "os/clock.h"

#define IDLE_NS (120 * NS_PER_S)
/* An object that ran so lately may have run again before it was replaced. */
#define LATELY_NS NS_PER_S
/* Code is in flux for so long after any of it was seen to be replaced. */
#define FLUX_NS (10 * NS_PER_S)
#define MAX_CODE_STARTS 65536
/* The allocator's headers, and a table's entry at its usual load. */
#define OVERHEAD_BYTES 64

struct remote_object *objects_current(const struct object_cache *cache, int kind, uint64_t address,
				      uint64_t time)
{
	struct remote_object *object = map_get(&cache->by_address, address);

	return object && object->kind == kind && object->confirmed_at > time ? object : NULL;
}

struct remote_object *objects_current_code(const struct object_cache *cache, uint64_t address,
					   uint64_t time)
{
	uint64_t start;
	struct remote_object *code = numbers_get(&cache->code_starts, address, &start)
					     ? map_get(&cache->by_address, start)
					     : NULL;

	return code && address - start < code->extent && code->confirmed_at > time ? code : NULL;
}

void objects_note_code(struct object_cache *cache, uint64_t address,
		       const struct remote_object *code)
{
	if (cache->code_starts.count == MAX_CODE_STARTS)
		map_free(&cache->code_starts);
	numbers_put(&cache->code_starts, address, code->address);
}

struct remote_object *objects_confirm(struct object_cache *cache, int kind, uint64_t address,
				      uint64_t identity)
{
	struct remote_object *object = map_get(&cache->by_address, address);

	if (!object || object->kind != kind || object->identity != identity)
		return NULL;
	object->confirmed_at = now_ns();
	return object;
}

struct remote_object *objects_add(struct object_cache *cache, struct remote_object *object)
{
	if (cache->bytes + object->bytes > MAX_OBJECT_BYTES) {
		free(object);
		return NULL;
	}

	struct remote_object *old = map_get(&cache->by_address, object->address);
	const uint64_t now = now_ns();

	object->first_seen = object->confirmed_at = now;
	if (old) {
		if (old->confirmed_at + LATELY_NS > now)
			object->sure_from = now;
		cache->replaced_at = now;
		vec_push(&cache->replaced, old);
	}
	object->bytes += OVERHEAD_BYTES;
	cache->bytes += object->bytes;
	map_put(&cache->by_address, object->address, object);
	return object;
}

struct remote_object *objects_last_known(const struct object_cache *cache, int kind,
					 uint64_t address, uint64_t time)
{
	struct remote_object *latest = map_get(&cache->by_address, address);

	if (cache->replaced_at && cache->replaced_at + FLUX_NS > time)
		return NULL;
	if (latest && latest->kind == kind)
		return latest;
	latest = NULL;
	map_for_each(entry, &cache->by_address) {
		struct remote_object *object = entry->value;

		if (object->kind == kind && address - object->address < object->extent &&
		    (!latest || object->confirmed_at > latest->confirmed_at))
			latest = object;
	}
	return latest;
}

struct resolved_site *objects_add_site(struct object_cache *cache, struct remote_object *object,
				       uint64_t key, struct resolved_site *site)
{
	const struct location *location = site->location;
	size_t bytes = sizeof(*site) + sizeof(*location) + 4 * OVERHEAD_BYTES;

	for (size_t i = 0; i < location->frame_count; i++)
		bytes += sizeof(struct frame) + strlen(location->frames[i].function) +
			 strlen(location->frames[i].file ?: "") + OVERHEAD_BYTES / 2;
	object->bytes += bytes;
	cache->bytes += bytes;
	map_put(&object->sites, key, site);
	return site;
}

static void object_free(struct object_cache *cache, struct remote_object *object)
{
	cache->bytes -= object->bytes;
	sites_free(&object->sites);
	free(object);
}

static void drop_unused_since(struct object_cache *cache, uint64_t time)
{
	VEC(uint64_t) idle = {0};

	vec_for_each(object, &cache->replaced)
		object_free(cache, *object);
	vec_free(&cache->replaced);
	map_for_each(entry, &cache->by_address)
		if (((struct remote_object *)entry->value)->confirmed_at < time)
			vec_push(&idle, entry->key);
	vec_for_each(address, &idle)
		object_free(cache, map_remove(&cache->by_address, *address));
	vec_free(&idle);
}

void objects_trim(struct object_cache *cache, uint64_t now)
{
	uint64_t age = IDLE_NS;

	/* Half of the room is left for what comes before the next call. */
	do {
		drop_unused_since(cache, age ? now - MIN(now, age) : UINT64_MAX);
		age /= 8;
	} while (cache->bytes > MAX_OBJECT_BYTES / 2);
}

void objects_free(struct object_cache *cache)
{
	drop_unused_since(cache, UINT64_MAX);
	map_free(&cache->by_address);
	map_free(&cache->code_starts);
}
