/*
 * What has been read of a runtime's methods and code, by address. The runtime frees such objects
 * and reuses their addresses, so an entry answers for a sample only if it was found unchanged after
 * that sample was taken.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/map.h"
#include "base/vec.h"
#include "symbol/site.h"

/* For one process. */
#define MAX_OBJECT_BYTES (32U << 20)

/* Begins a single allocation, which holds whatever else the runtime keeps. */
struct remote_object {
	uint64_t address;
	uint64_t extent;   /* of code: the bytes from ADDRESS on that belong to it */
	uint64_t identity; /* differs from that of any other object that has had this address */
	size_t bytes;
	int kind;

	uint64_t first_seen;
	uint64_t confirmed_at;
	uint64_t sure_from; /* an earlier sample may have meant another object */
	struct map sites;
};

/* A zeroed one is empty. */
struct object_cache {
	struct map by_address;
	struct map code_starts; /* by an address within */
	VEC(struct remote_object *)
	replaced; /* a stack that is being unwound may use their sites */
	uint64_t replaced_at;
	size_t bytes;
};

/* The object at ADDRESS, if it is known to have been there since TIME. */
struct remote_object *objects_current(const struct object_cache *cache, int kind, uint64_t address,
				      uint64_t time);
/* The same, for the code around ADDRESS, once objects_note_code() has been told of that. */
struct remote_object *objects_current_code(const struct object_cache *cache, uint64_t address,
					   uint64_t time);
void objects_note_code(struct object_cache *cache, uint64_t address,
		       const struct remote_object *code);

/* IDENTITY has just been read at ADDRESS. Returns the entry if it has that too. */
struct remote_object *objects_confirm(struct object_cache *cache, int kind, uint64_t address,
				      uint64_t identity);
/* Takes OBJECT, whose first five members are set. Returns NULL if there is no room for it. */
struct remote_object *objects_add(struct object_cache *cache, struct remote_object *object);
/* For a process that has gone: what was last at or around ADDRESS, unless code was in flux. */
struct remote_object *objects_last_known(const struct object_cache *cache, int kind,
					 uint64_t address, uint64_t time);

/* Takes SITE, and returns it. */
struct resolved_site *objects_add_site(struct object_cache *cache, struct remote_object *object,
				       uint64_t key, struct resolved_site *site);
static inline bool objects_are_full(const struct object_cache *cache)
{
	return cache->bytes >= MAX_OBJECT_BYTES;
}

/* Frees what is idle, sites included. */
void objects_trim(struct object_cache *cache, uint64_t now);
void objects_free(struct object_cache *cache);
