/*
 * The thread that keeps a rule's probes in place, since attaching is too slow for the draining
 * thread: through forks, new callers, redeploys, pauses and the budget.
 */
#pragma once

#include "model/tracking.h"
#include "attach/context.h"
#include "model/counters.h"

struct attacher;

/* Returns once the probes are attached. It takes PLAN, even on failure. */
int attacher_start(const struct attach_context *context, struct plan *plan, struct attacher **out,
		   struct error *error);
/* Detaches the probes. NULL is allowed. */
void attacher_stop(struct attacher *attacher);

/* None of these waits. */
void attacher_tell(struct attacher *attacher, const struct tracking *change);
void attacher_want(struct attacher *attacher, bool attached);
bool attacher_is_attached(struct attacher *attacher);
/* Whether a pattern's programs have turned out to need other BPF programs than were loaded. */
bool attacher_is_outgrown(const struct attacher *attacher);
void attacher_count(struct attacher *attacher, struct counters *counters);

/* Whether a library may be probed in the target alone, so that a fork must be heard of soon. */
bool plan_is_per_process(const struct plan *plan);
