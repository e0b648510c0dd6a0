/*
 * Gives each thread a track, and more of them where its windows overlap, since the slices of one
 * track must nest. It remembers only the recent past of each, so its memory is bounded.
 */
#pragma once

#include "report/common/selection.h"
#include "report/trace/events.h"

/* A zeroed one with a selection and a writer is empty. */
struct tracks {
	const struct selection *selection;
	struct event_writer *writer;
	bool of_base; /* the other side of --compare, whose processes are named and numbered apart
		       */
	uint32_t made_up; /* how many tids were; this goes on from one side to the other */

	struct map threads;   /* of struct thread_lanes */
	struct map processes; /* those that have been named */
	size_t remembered;
	uint64_t
		forgotten_until; /* a thread that is not in the map may have been busy up to then */
};

/* The first of THREAD's. */
struct track track_of(struct tracks *tracks, struct report_thread thread);
/* Takes TIME on the first of THREAD's that has it free. */
struct track track_take(struct tracks *tracks, struct report_thread thread, struct ticks time);
/* The same, on the tracks for a process's windows that are wider than a thread. */
struct track track_take_wide(struct tracks *tracks, struct report_thread thread, struct ticks time);
/*
 * Takes the first stretch of *TIME in which nothing is shown of THREAD yet, and narrows *TIME to
 * it. Returns false if there is none.
 */
bool track_fill(struct tracks *tracks, struct report_thread thread, struct ticks *time,
		struct track *track);
void tracks_free(struct tracks *tracks);
