/*
 * Follows the captures in a daemon's output folders, from another process: through rotations and
 * restarts, each window once. It only reads, so it may lag for as long as the disk limit allows,
 * and then it logs how many windows it has missed.
 */
#pragma once

#include "base/text.h"
#include "report/live/tail.h"

struct output_tail;

struct line_sink {
	/* Gets whole lines, and may take any time. */
	int (*write)(struct line_sink *sink, const char *lines, struct error *error);
};

/* Of the RULES, or if there are none of all. Both arguments outlive it. */
struct output_tail *output_tail_new(const struct string_list *rules, struct line_style *style);
void output_tail_free(struct output_tail *tail);

/* One that it has already is left alone. */
int output_tail_add(struct output_tail *tail, const char *folder, struct error *error);
/* Once, after the first folders: passes the windows that are there. */
int output_tail_start(struct output_tail *tail, struct error *error);
/* Whether a capture of RULE was being written at the last look. */
bool output_tail_is_live(const struct output_tail *tail, const char *rule);
/* Gives SINK what is new. Returns 1 if more is waiting, 0 if not, or SINK's failure. */
int output_tail_read(struct output_tail *tail, struct line_sink *sink, struct error *error);
