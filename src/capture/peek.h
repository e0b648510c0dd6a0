/*
 * A finished capture's rule and time, read straight from its first pages. SQLite takes a hundred
 * times as long to open one, and a folder has thousands that a report will not need.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "capture/clock.h"

struct capture_heading {
	char *name;    /* or NULL */
	char *command; /* the rule, as a command line */
	uint64_t started_realtime;
	uint64_t started_monotonic;
	struct clock_steps clock_steps; /* a peek leaves a capture that has any to SQLite */
	uint64_t duration_ns;
};

enum peek_outcome {
	PEEK_READ,
	PEEK_FOREIGN, /* it does not begin as a capture does */
	PEEK_UNSURE,  /* unreadable, unfinished, or laid out in another way: ask SQLite */
};

/* Not for a process that writes the capture. HEADING must be freed whatever the outcome. */
enum peek_outcome capture_peek(const char *path, struct capture_heading *heading);
void capture_heading_free(struct capture_heading *heading);
