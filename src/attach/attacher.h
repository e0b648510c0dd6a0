/*
 * The thread that keeps a rule's probes in place, since attaching is too slow for the draining
 * thread: through forks, new callers, redeploys, pauses and the budget.
 */
#pragma once

#include "model/tracking.h"
#include "attach/attachments.h"

struct follower;

/* Returns once the probes are attached. It takes PLAN, even on failure. */
int follower_start(const struct attachments *attachments, struct plan *plan, struct follower **out,
		   struct error *error);
/* Detaches the probes. NULL is allowed. */
void follower_stop(struct follower *follower);

/* None of these waits. */
void follower_tell(struct follower *follower, const struct tracking *change);
void follower_want(struct follower *follower, bool attached);
bool follower_is_attached(struct follower *follower);
void follower_count(struct follower *follower, struct counters *counters);

/* Whether a library may be probed in the target alone, so that it matters to hear of a fork soon.
 */
bool plan_is_per_process(const struct plan *plan);
