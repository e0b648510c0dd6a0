/* Explains a finished window from the history: its critical path, and a request's own records. */
#pragma once

#include "cause/walk.h"

struct request_wait {
	struct wait wait;
	enum reason
		reason; /* where no thread waited, and so there is no stack; else REASON_OTHER */
};

/* Its stacks and texts belong to the history or to the window. */
struct explanation {
	struct critical_path path;
	/* The rest is only for a request, which has no thread for the kernel to account. */
	struct pg_times times;
	bool lost_samples;
	VEC(const struct sample *) samples;
	VEC(struct request_wait) waits;
};

/* WAITS are the window's own, named and in time order. */
struct explanation explain_thread_window(struct history *history, const struct window *window,
					 const struct record *waits);
/* WINDOW has a `request`. Its marks carry TOKEN. */
struct explanation explain_request(struct history *history, const struct window *window,
				   uint64_t token);
void explanation_free(struct explanation *explanation);
