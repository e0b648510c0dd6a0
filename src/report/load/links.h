/* Reads the chains of critical paths, and gives waits that have none what their rows allow. */
#pragma once

#include "report/load/loader.h"

/* A server may fork for each request. Past this many links, one thread stands for its namesakes. */
#define LINKS_WITH_THREAD_IDS 16384

static inline bool link_has_thread_id(size_t index)
{
	return index < LINKS_WITH_THREAD_IDS;
}

/* The link of a row id. Those that it leads to are in the selection. */
struct report_link load_link(struct loader *loader, int64_t id);
/* Sets WAIT's reason and links, from its stacks, its waker and its holder. */
void explain_wait(struct loader *loader, const struct report_window *window,
		  struct report_wait *wait);
