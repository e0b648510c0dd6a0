/* Ends the windows that no trigger will end, and opens the manual one, by a walk in the kernel. */
#pragma once

#include "gate/object.h"

struct sweeper {
	const struct gate_object *object;
	uint64_t lifetime_ns; /* of a window, or 0 */
	/* Windows end in batches that a ring of this size can hold, with a drain before each. */
	size_t ring_size;
	void (*drain)(void *context);
	void *context;

	uint64_t due;
	uint64_t sleepers_due; /* from when the target's sleeping threads may be described again */
};

void sweep_all(struct sweeper *sweeper, enum pg_end end);
void sweep_open_manual(struct sweeper *sweeper);
void sweep_close_manual(struct sweeper *sweeper);
/* Walks only when a deadline may have passed. */
void sweep_overdue(struct sweeper *sweeper, bool any_open, uint64_t now);
