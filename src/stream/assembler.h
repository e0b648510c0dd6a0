/* Holds each open window's records until its verdict, then passes them on or drops them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "model/counters.h"
#include "base/map.h"
#include "model/record.h"

struct assembler;

struct assembler_ops {
	/* Unwinds and names a sample or a wait, in place. */
	void (*name)(struct assembler *assembler, struct record *record);
	int64_t (*add_window)(struct assembler *assembler, const struct window *window);
	void (*update_window)(struct assembler *assembler, int64_t id, const struct window *window);
	/* A named sample or wait. */
	void (*add_record)(struct assembler *assembler, int64_t id, const struct record *record);
	/* Follows the last record of a finished window, and gives its WAITS again. */
	void (*end_window)(struct assembler *assembler, int64_t id, const struct window *window,
			   const struct record *waits);
	/* Follows a window's first add_window(), but not that of a restart. */
	void (*add_before)(struct assembler *assembler, int64_t id, const struct window *window);
};

/* Embed it, and set the first three members. */
struct assembler {
	const struct assembler_ops *ops;
	/* Past half of it records are named early, to shrink them; past all, the oldest are lost.
	 */
	size_t byte_limit;
	bool keeps_all; /* so nothing is wasted by naming a record while it is in the cache */

	struct map windows;
	size_t bytes;
	uint64_t now;
	/* A window from before then may have lost records, and its entry too. */
	uint64_t forgotten_until;
	/* As of the last tidying: when the oldest wait of an open window began, or PG_NEVER. */
	uint64_t waiting_since;
	struct counters lost;
};

/* Takes any record but a tracking one, in time order, and frees it in due course. */
void assembler_add(struct assembler *assembler, struct record *record);
/* Takes a sample or a wait, and returns it named and without its raw stack. */
struct record *assembler_shrink(struct assembler *assembler, struct record *record);

/*
 * Call it now and then, once all records up to NOW have been added. Returns the time of the oldest
 * record that is still to be named.
 */
uint64_t assembler_tidy(struct assembler *assembler, uint64_t now);

/* Adds the windows that were passed on while open again, as starting NOW, for a new capture. */
void assembler_restart(struct assembler *assembler, uint64_t now);
void assembler_free(struct assembler *assembler);
