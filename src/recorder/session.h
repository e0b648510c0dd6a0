/* What the loop does for a running rule: draining, timeouts, the enabler, the budget, commits. */
#pragma once

#include "gate/gate.h"
#include "recorder/advice.h"
#include "stream/drain.h"
#include "recorder/recorder.h"
#include "recorder/tracker.h"
#include "recorder/worker.h"

/* As of the last commit, and what has been seen since. */
struct loss_watch {
	uint64_t since;
	uint64_t lost;
	uint64_t missed_ticks;
	struct thread_times draining;
	struct thread_times capturing;
	bool saw_full_ring;
	bool saw_full_queue;
};

/* All of it is used with the loop locked. */
struct session {
	/* Set by the caller. */
	struct loop *loop;
	struct gate *gate;
	struct worker *worker; /* from session_begin() on */
	struct notifier *notifier;
	size_t queue_limit;
	int done_fd;
	uint64_t cpu_changes; /* the loop's count from before the rings were mapped */

	struct loop_client client;
	struct drain drain;
	struct subscription subscription;
	struct loss_watch losses;
	struct budget budget;
	uint64_t blind_since; /* up to when the budget's blind time is counted; 0: not blind */
	enum recorder_outcome outcome;
	struct pg_enabler obeyed;
	bool mapped;
	bool probing;
	bool dozes;
	uint64_t ticks;
	uint64_t sweep_due;
	bool has_tracked_news; /* for the next drain */

	bool has_news; /* for the next commit */
	uint64_t committed_at;
	struct pg_counts committed_counts;
	struct gate_totals totals; /* as of then, with the maximum of all time */
};

/* Starts to follow the target's processes. On failure, too, the caller closes it. */
int session_open(struct session *session, struct error *error);
void session_close(struct session *session);

/* Arms the triggers. */
void session_begin(struct session *session);
/* Ends the open windows, and submits the last records and totals. */
void session_end(struct session *session);
/* Drains, and asks the worker for a commit. Returns its ticket. */
uint64_t session_commit(struct session *session);
