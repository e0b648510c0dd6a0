/* What was mapped where, and when: every sighting of a mapping, and what they add up to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"
#include "symbol/image.h"
#include "symbol/site.h"

struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t time; /* when it was made, or if SCANNED, when it was seen */
	bool scanned;
	bool is_copy; /* of a file's code; it wins over the memory that holds it, seen at the same
			 time */
	bool is_program; /* the file that was executed, which is never unloaded */
	/* Generated code has neither an image nor a name. */
	struct content content;
	char *name;

	uint64_t reach; /* the highest end of this mapping and those that sort before it */
};

/* A zeroed one is empty. */
struct mappings {
	VEC(struct mapping) list; /* by start */
};

/* The sightings on either side of a time, or NULL. */
struct sightings {
	const struct mapping *before;
	const struct mapping *after;
};

/* Takes MAPPING's content and name. Returns false if it told nothing new. */
bool mappings_add(struct mappings *mappings, const struct mapping *mapping, uint64_t lost_at);
/* Gives a child its parent's mappings as of TIME. */
void mappings_inherit(struct mappings *child, const struct mappings *parent, uint64_t time);
/* Moves what was seen after TIME. */
void mappings_move_later(struct mappings *to, struct mappings *from, uint64_t time);
void mappings_drop_before(struct mappings *mappings, uint64_t time);
void mappings_free(struct mappings *mappings);

struct sightings mappings_around(const struct mappings *mappings, uint64_t address, uint64_t time);
/* A file's code that MAPPING, which is yet to be added, takes the place of; or NULL. */
const struct mapping *mappings_replaced_file(const struct mappings *mappings,
					     const struct mapping *mapping);
/* What was at ADDRESS at TIME, or NULL. Records up to LOST_AT may be missing. */
const struct mapping *mappings_find(const struct mappings *mappings, uint64_t address,
				    uint64_t time, uint64_t lost_at, struct validity *validity);
