/* Which of a rule's probes are attached, in which files and processes. One thread uses it. */
#pragma once

#include "model/counters.h"
#include "attach/probe_set.h"

struct probed_file;

struct attachments {
	const struct attach_context *context;
	struct set_builder builder;

	VEC(struct probed_file *) files;
	/* Files whose probes had to go, because they were about to be overwritten. */
	VEC(int) rewritten_fds;
	bool attached;
	bool unused[USE_COUNT];
	bool per_process; /* libraries are probed in the target's processes alone */
	uint32_t epoch;
	uint32_t learned_sites;	  /* in the files that are still probed */
	uint64_t dropped_sets;	  /* each makes what was learned of callers out of date */
	struct counters counters; /* written atomically */
};

/*
 * Takes on the files of PLAN that are new, and drops those that it lacks. Processes that run a new
 * one may have done so unprobed since SINCE.
 */
int attachments_adopt(struct attachments *attachments, const struct plan *plan, uint64_t since,
		      struct error *error);
/* Adds the one return site of PLAN, unless it is there. *EPOCH is when it came. */
int attachments_add_return_site(struct attachments *attachments, const struct plan *plan,
				uint32_t *epoch, struct error *error);

int attachments_attach(struct attachments *attachments, struct error *error);
/* The probes go in the background: see links_wait(). */
void attachments_detach(struct attachments *attachments);
void attachments_free(struct attachments *attachments);
/* Attaches or detaches the places of one use. */
int attachments_use(struct attachments *attachments, enum place_use use, bool is_used,
		    struct error *error);

/* The target has had a process since SINCE that probes for each process do not reach. */
void attachments_widen(struct attachments *attachments, uint64_t since);
/* Whether it has one now. */
bool attachments_miss_a_process(const struct attachments *attachments);

/* Takes the probes off each file that a writer waits for, and lets the writer go on. */
void attachments_yield_to_writers(struct attachments *attachments);
/* How many files that were yielded are whole again. Those come first in rewritten_fds. */
size_t attachments_count_rewritten(struct attachments *attachments);
void attachments_forget_rewritten(struct attachments *attachments, size_t count);
