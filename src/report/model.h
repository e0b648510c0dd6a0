/*
 * Captures in memory, merged: all that a format reads.
 *
 * Objects refer to each other by their index in the model's arrays, and every index is valid.
 * Every string has been through text_escape(), unless its name says raw; markup and separators are
 * each format's own job. Times count from the `started` of their capture, and may be negative.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/counters.h"
#include "base/error.h"
#include "base/histogram.h"
#include "base/stack.h"
#include "base/vec.h"
#include "report/report.h"

#define MODEL_NONE UINT32_MAX
#define MODEL_MAX_EVENTS 256 /* sampled, and counted, in all the captures together */

/* A run of elements in one of the model's arrays. */
struct model_span {
	uint32_t first;
	uint32_t count;
};

/* Declares ITEM, a pointer to each element of SPAN in VEC. */
#define span_for_each(item, vec, span)                                                             \
	for (const __typeof__(*(vec)->items) *item = /* NOLINT(bugprone-macro-parentheses) */      \
	     (span).count ? (vec)->items + (span).first : NULL;                                    \
	     (item) && (item) < (vec)->items + (span).first + (span).count; (item)++)

struct model_trigger {
	const char *text;
	bool opens;
	uint64_t hits;
	uint64_t matches;
};

struct model_capture {
	const char *path;
	const char *raw_path;
	const char *rule;
	const char *target;
	const char *pacer;
	const char *host;
	const char *kernel;
	const char *architecture;
	const char *version; /* of the perfgate that wrote it */
	uint32_t cpus;
	enum pg_scope scope;
	uint64_t slower_than_ns;
	uint64_t after_ns;
	uint32_t stack_bytes;
	bool data;
	bool complete;		    /* false while it is being written, or after a crash */
	char started[32];	    /* "2026-01-31T12:00:00.000000Z" */
	uint64_t started_realtime;  /* nanoseconds since 1970 */
	uint64_t started_monotonic; /* the same moment */
	uint64_t duration_ns;	    /* up to its last commit */
	uint32_t clock;		    /* the event that divides running time, or MODEL_NONE */
	VEC(struct model_trigger) triggers;
};

/* Events of the same name in several captures are one. */
struct model_event {
	const char *name;
	uint32_t type; /* as in perf_event_attr */
	uint64_t config;
	bool is_time; /* its unit is the nanosecond; else a count */
	uint64_t period;
	uint64_t frequency;
};

struct model_thread {
	uint32_t pid;
	uint32_t tid;
	uint32_t comm; /* in comms */
};

/* A thread name or a label. Equal texts are one. */
struct model_text {
	const char *text;
	const char *raw;
};

struct model_module {
	enum module_kind kind;
	const char *path;
	const char *raw_path;
	const char *build_id; /* hexadecimal, or NULL */
	uint64_t base;
};

/* One box of a flame graph: equal names are one function, kernel and user apart. */
struct model_function {
	const char *name;
	bool kernel;
	bool in_libc; /* where it was first seen */
};

struct model_frame {
	uint32_t function;
	uint32_t line;
	const char *file; /* or NULL */
};

struct model_location {
	uint32_t module;
	uint64_t address;	  /* as in struct location */
	struct model_span frames; /* innermost first; at least one */
};

struct model_stack {
	struct model_span locations; /* in stack_locations, innermost first */
	uint32_t path;
	bool cut;
};

/* A stack by function alone, inlined ones included: what profiles merge by. */
struct model_path {
	struct model_span functions; /* in path_functions, outermost first; may be empty */
};

struct model_sample {
	int64_t time;
	uint64_t weight; /* the period, in its event's unit */
	uint64_t data_address;
	uint32_t window;
	uint32_t thread;
	uint32_t stack;
	uint32_t data_mapping; /* in data_mappings, or MODEL_NONE */
	uint32_t cpu;
	uint32_t event;
};

/* Blocked first, then runnable. A COUNT above 1 sums that many brief waits. */
struct model_wait {
	int64_t start;
	uint64_t blocked_ns;
	uint64_t runnable_ns;
	uint32_t count;
	uint32_t window;
	/* Each of these may be MODEL_NONE. */
	uint32_t stack;
	uint32_t waker; /* a thread; an interrupt has pid 0 and a comm such as "[timer]" */
	uint32_t waker_stack;
	uint32_t holder; /* the thread that had the CPU */
};

struct model_count {
	uint32_t name; /* in count_names */
	uint64_t value;
};

struct model_window {
	int64_t id; /* unique within its capture */
	uint32_t capture;
	uint32_t thread;
	uint32_t label; /* in labels, or MODEL_NONE */
	uint32_t cpu;
	enum pg_scope scope;
	enum pg_end end;
	bool baseline;
	bool lost_samples;
	int64_t start;
	uint64_t duration_ns;
	uint64_t after_ns;     /* the age at which sampling began */
	struct pg_times times; /* adds up to duration_ns with PG_SCOPE_THREAD; else zero */
	struct model_span counts;
	/* In time order. Of overlapping wide windows, only the oldest holds a shared sample. */
	struct model_span samples;
	struct model_span waits;
};

struct model {
	VEC(struct model_capture) captures;
	VEC(struct model_event) events;
	/* MODEL_NONE for wall time; else that of --event, or the first if no time was measured. */
	uint32_t event;
	bool one_event;	 /* --event left out the samples of the others */
	bool one_window; /* --window chose windows.items[0] */

	/* Summed over the captures, whichever windows were chosen. */
	struct counters counters;
	struct histogram histogram;
	VEC(const char *) notices;

	/* The kept windows, by capture and id; then, from kept_count on, the baseline ones. */
	VEC(struct model_window) windows;
	size_t kept_count;
	VEC(struct model_sample) samples;
	VEC(struct model_wait) waits;
	VEC(struct model_count) counts;

	VEC(struct model_thread) threads;
	VEC(struct model_text) comms;
	VEC(struct model_text) labels;
	VEC(const char *) count_names;
	VEC(const char *) data_mappings;

	VEC(struct model_stack) stacks;
	VEC(uint32_t) stack_locations;
	VEC(struct model_location) locations;
	VEC(struct model_frame) frames;
	VEC(struct model_module) modules;
	VEC(struct model_path) paths;
	VEC(uint32_t) path_functions;
	VEC(struct model_function) functions;

	VEC(char *) strings; /* owns the text of all the above */
};

/* MODEL must be freed even after a failure. */
int model_load(const struct report_request *request, struct model *model, struct error *error);
void model_free(struct model *model);
/* The second half of report_write(). */
int model_write(const struct model *model, const struct report_request *request, FILE *out,
		struct error *error);

/* Whether WINDOW counts in merged profiles: kept, and with a true end unless --window chose it. */
static inline bool model_merges(const struct model *model, const struct model_window *window)
{
	return !window->baseline && (window->end != PG_END_ABANDONED || model->one_window);
}

static inline void model_add_times(struct pg_times *sum, const struct model_window *window)
{
	sum->running += window->times.running;
	sum->runnable += window->times.runnable;
	sum->blocked += window->times.blocked;
	sum->unsampled += window->times.unsampled;
}

/* The function at INDEX of PATH, from the outermost. */
static inline uint32_t path_function(const struct model *model, uint32_t path, uint32_t index)
{
	return model->path_functions.items[model->paths.items[path].functions.first + index];
}

/* The innermost function of STACK, or MODEL_NONE if it is empty. */
static inline uint32_t leaf_function(const struct model *model, uint32_t stack)
{
	const uint32_t path = model->stacks.items[stack].path;
	const uint32_t depth = model->paths.items[path].functions.count;

	return depth ? path_function(model, path, depth - 1) : MODEL_NONE;
}

static inline const char *model_comm(const struct model *model, uint32_t thread)
{
	return model->comms.items[model->threads.items[thread].comm].text;
}
