/* What was mapped where, and when: every sighting of a mapping, and what they add up to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"
#include "symbol/space/image.h"
#include "symbol/site.h"

struct space_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t time; /* when it was made, or if SCANNED, when it was seen */
	bool scanned;
	bool is_copy; /* of a file's code; at equal times, it wins over the memory that holds it */
	bool is_program; /* the file that was executed, which is never unloaded */
	/* Generated code has neither an image nor a name. */
	struct mapped_content content;
	char *name;

	uint64_t reach; /* the highest end of this mapping and those that sort before it */
};

/* A zeroed one is empty. */
struct space_mappings {
	VEC(struct space_mapping) list; /* by start */
};

/* The sightings on either side of a time, or NULL. */
struct sightings {
	const struct space_mapping *before;
	const struct space_mapping *after;
};

/* Takes MAPPING's content and name. Returns false if it told nothing new. */
bool mappings_add(struct space_mappings *mappings, const struct space_mapping *mapping,
		  uint64_t lost_at);
/* Gives a child its parent's mappings as of TIME. */
void mappings_inherit(struct space_mappings *child, const struct space_mappings *parent,
		      uint64_t time);
/* Moves what was seen after TIME. */
void mappings_move_later(struct space_mappings *to, struct space_mappings *from, uint64_t time);
void mappings_drop_before(struct space_mappings *mappings, uint64_t time);
void mappings_free(struct space_mappings *mappings);

struct sightings mappings_around(const struct space_mappings *mappings, uint64_t address,
				 uint64_t time);
/* A file's code that MAPPING, which is yet to be added, takes the place of; or NULL. */
const struct space_mapping *mappings_replaced_file(const struct space_mappings *mappings,
						   const struct space_mapping *mapping);
/* What was at ADDRESS at TIME, or NULL. Records up to LOST_AT may be missing. */
const struct space_mapping *mappings_find(const struct space_mappings *mappings, uint64_t address,
					  uint64_t time, uint64_t lost_at,
					  struct validity *validity);
