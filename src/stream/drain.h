/* Empties a set of rings into one list, in time order. */
#pragma once

#include "base/vec.h"
#include "model/counters.h"
#include "model/record.h"
#include "perf/channel.h"

struct drain_source {
	struct ring *ring;
	enum channel_kind kind;
	uint32_t cpu;
};

/* A source, and the time of its oldest record. */
struct drain_head {
	uint64_t time;
	const struct drain_source *source;
};

/* Zero it, and add the sources. */
struct drain {
	VEC(struct drain_source) sources;
	struct record_list tracked; /* from another drain, to go between the sources' records */
	/* If set, tracking records that it does not want may be left out, which saves their copy.
	 */
	bool (*wants)(const struct drain *drain, const struct tracking *tracking);
	struct counters counters;
	bool saw_tracking_loss;
	double fullest;		   /* the highest share of a ring that was found in use */
	struct period before_lost; /* samples of --before, from 0 if none; the caller's to reset */

	bool owes_loss_record;
	uint64_t dropped_until;
	struct period gap;     /* in following, that no record has told of yet; from 0 if none */
	uint64_t manual_token; /* of the window that was passed on while open */
	VEC(struct drain_head) heap; /* a binary heap, the oldest first; empty between drains */
	struct ring_scratch *scratch;
};

/* In bytes. Stacks are dropped first, so that the windows themselves still get through. */
struct drain_room {
	size_t for_stacks;
	size_t for_anything;
};

#define DRAIN_ALL ((struct drain_room){SIZE_MAX, SIZE_MAX})

/*
 * Takes the records up to HORIZON, a time read before the call: whatever caused one of them is then
 * in the rings too. What OUT has no ROOM for is counted.
 */
void drain_until(struct drain *drain, uint64_t horizon, struct drain_room room,
		 struct record_list *out);
/* Followed threads' records of that time are lost. The next window is preceded by word of it. */
void drain_note_gap(struct drain *drain, struct period gap);
void drain_free(struct drain *drain);
