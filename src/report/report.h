/* Captures in, a format out. Calls share no state, so threads may report at once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#include "base/error.h"
#include "report/common/allowance.h"

struct model;
struct report_request;

struct report_format {
	const char *name;
	const char *extensions; /* each with its dot, and followed by a space */
	const char *help;
	bool binary;
	bool only_stacks; /* it has no place to say what is missing */
	bool needs_rows;  /* it reads the model's windows, samples and waits */
	/* It has one of these two. The caller checks OUT for write errors. */
	int (*write)(const struct model *model, const struct report_request *request, FILE *out,
		     struct error *error);
	/* For a format that shows each rule apart: a model for each. */
	int (*write_apart)(const struct model *models, size_t count,
			   const struct report_request *request, FILE *out, struct error *error);
};

/* The rows in --help order, the default first; NULL past the last. */
const struct report_format *report_format_at(size_t index);
/* Each gives NULL when no format matches. */
const struct report_format *report_format_named(const char *name);
const struct report_format *report_format_of_path(const char *path);

/* Windows that ended after FROM and no later than TO, in nanoseconds of CLOCK. */
struct report_range {
	clockid_t clock; /* CLOCK_MONOTONIC or CLOCK_REALTIME */
	uint64_t from;
	uint64_t to; /* 0: every window */
};

struct report_progress {
	/* FRACTION runs from 0 to 1 within each STEP, such as "reading". */
	void (*update)(struct report_progress *progress, const char *step, double fraction);
};

struct report_request {
	const char *const *paths; /* finished or still being written; there may be none */
	size_t path_count;
	const struct report_format *format;
	const char *rule;  /* only the captures of this rule, by name or trigger; or NULL */
	int64_t window;	   /* only the window of this id, or 0 */
	const char *event; /* this event alone, or NULL for wall time */
	struct report_range range;
	int64_t latest_rows; /* only the last windows, with about this many rows a table; or 0 */
	bool without_labels; /* as if the rule had no --label */
	bool colour;
	FILE *warnings;			  /* for what a format of only stacks is missing; or NULL */
	struct report_progress *progress; /* or NULL */
};

/* Tells the request's observer, if it has one, that DONE of ALL are. */
void report_progress(const struct report_request *request, const char *step, size_t done,
		     size_t all);

/* Captures that have proved readable. A zeroed one is empty. */
struct report {
	struct model *models;
	size_t count;
	struct allowance allowance;
};

/* REPORT must stay where it is, and be freed even after a failure. */
int report_load(const struct report_request *request, struct report *report, struct error *error);
/* Writes the format and flushes OUT. */
int report_render(const struct report *report, const struct report_request *request, FILE *out,
		  struct error *error);
void report_free(struct report *report);
/* All three. */
int report_write(const struct report_request *request, FILE *out, struct error *error);

/*
 * Where most of the kept windows' time went, and what casts doubt on that, in a few lines of safe
 * text with no final newline, for the caller to free; NULL if there is nothing to say. A large
 * capture is judged by a part.
 */
int report_top_cause(const char *path, char **text, struct error *error);
