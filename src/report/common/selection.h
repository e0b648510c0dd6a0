/*
 * What a request chose of its captures, merged: their names and stacks, and the sums of their rows.
 * The rows stay on disk, for load/rows.h, unless the format or --window needs them all at once.
 *
 * Objects refer to each other by their index in the selection's arrays, and every index is valid.
 * Every string has been through text_escape(), unless its name says raw; markup and separators are
 * each format's own job. Times count from the `started` of their capture, and may be negative.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/map.h"
#include "base/vec.h"
#include "capture/clock.h"
#include "model/counters.h"
#include "model/histogram.h"
#include "model/reason.h"
#include "model/stack.h"
#include "report/common/allowance.h"
#include "report/common/omissions.h"
#include "report/common/request.h"

#define NO_INDEX UINT32_MAX
#define MAX_REPORT_EVENTS 256 /* sampled, and counted, in all the captures together */

/* Inlined frames included. A longer stack loses its outer frames, and counts as cut. */
#define MAX_STACK_FRAMES 4096

#define RANKED_WINDOWS 5

/* The outermost frame of each sample from before a window. */
#define BEFORE_FRAME "[before]"

/* A run of elements in one of the selection's arrays. */
struct index_span {
	uint32_t first;
	uint32_t count;
};

/* Declares ITEM, a pointer to each element of SPAN in VEC. */
#define span_for_each(item, vec, span)                                                             \
	for (const __typeof__(*(vec)->items) *item = /* NOLINT(bugprone-macro-parentheses) */      \
	     (span).count ? (vec)->items + (span).first : NULL;                                    \
	     (item) && (item) < (vec)->items + (span).first + (span).count; (item)++)

struct report_trigger {
	const char *text;
	bool opens;
	uint64_t hits;
	uint64_t matches;
};

struct report_capture {
	const char *path;
	const char *raw_path;
	const char *command; /* its rule, as a command line */
	uint32_t rule;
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
	bool auto_threshold;	 /* those two are then as they stood at its last commit */
	bool counts_labels;	 /* of the windows that were not kept, too */
	bool kept_all;		 /* of the windows that it saw */
	uint64_t before_ns;	 /* its rule's --before, or 0 */
	uint64_t before_started; /* then equal for the captures of one recording */
	uint32_t stack_bytes;
	bool data;
	bool complete;		/* false while it is being written, or after a crash */
	bool is_live;		/* it is being written. Only known for a request from_user. */
	bool has_slices;	/* it counts its windows by time */
	bool is_unwritten;	/* it holds nothing to conclude from: no commit yet, or its log is
				   missing */
	bool sets_breakpoints;	/* its rule may have probes that trap */
	bool has_user_programs; /* --bpf */
	struct capture_tag tag; /* the first half of its windows' uids */
	char started[32];	/* "2026-01-31T12:00:00.000000Z" */
	uint64_t started_realtime;  /* nanoseconds since 1970 */
	uint64_t started_monotonic; /* the same moment */
	uint64_t duration_ns;	    /* up to its last commit */
	uint64_t covered_ns;	    /* the part of that in the range */
	uint32_t clock;		    /* the event that divides running time, or NO_INDEX */
	struct clock_steps clock_steps;
	VEC(struct report_trigger) triggers;
};

/* Where requests were served. */
struct report_listener {
	uint32_t address; /* in resources */
	bool inferred;	  /* some were paired by alternation alone */
};

/* Connections whose requests could not be timed. */
struct report_unpaired {
	const char *kind;
	const char *advice;
	uint64_t connections;
};

/* The captures whose name and triggers match. Its figures follow the filter, but for --window. */
struct report_rule {
	const char *name;     /* or NULL */
	const char *triggers; /* "--on A --off B" */
	uint64_t duration_ns;
	struct counters counters;
	struct histogram histogram; /* without the abandoned windows, or those still open */
	uint64_t closed;	    /* windows, kept or not. These two are of whole captures. */
	uint64_t stray_closes;
	uint64_t abandoned;  /* kept or not */
	uint64_t still_open; /* among the kept */
	bool of_requests;
	bool unpaired;	  /* nearly all of its closes were stray */
	uint64_t hang_ns; /* an idle window of this length or more is a hang */
};

/* Events of the same name in several captures are one. */
struct report_event {
	const char *name;
	uint32_t type; /* as in perf_event_attr */
	uint64_t config;
	bool is_time; /* its unit is the nanosecond; else a count */
	uint64_t period;
	uint64_t frequency;
	uint64_t samples; /* in the kept windows */
	uint64_t weight;
};

struct report_thread {
	uint32_t pid;
	uint32_t tid;
	uint32_t comm; /* in comms; NO_INDEX if there is no such thread */
};

#define NO_THREAD ((struct report_thread){.comm = NO_INDEX})

/* A cgroup's CPU quota. What is unknown is NULL or 0. */
struct report_quota {
	const char *cgroup;
	uint32_t resource; /* the same cgroup, in resources; or NO_INDEX */
	uint64_t quota_ns;
	uint64_t period_ns;
};

/* A thread name, a path or an address. Equal texts are one. */
struct report_text {
	const char *text;
	const char *raw;
};

struct report_module {
	enum module_kind kind;
	const char *path;
	const char *raw_path;
	const char *build_id; /* hexadecimal, or NULL */
	uint64_t base;
};

/* A function's part in tracing. */
enum probe_role {
	ROLE_NONE,
	ROLE_TRAP,	 /* a breakpoint or a single step, and the uprobe code that serves it */
	ROLE_TRAMPOLINE, /* the kernel's pages in a probed process */
	ROLE_DISPATCH,	 /* leads from a tracepoint or a kernel probe to its programs */
	ROLE_OWN_PROGRAM,
	ROLE_OTHER_PROGRAM,
	ROLE_PENDING_WORK, /* what the program had due, done on any way back to user mode */
};

/* A later kind says more about where a program is. */
enum function_kind {
	FUNCTION_PLUMBING, /* the scheduler, the way into the kernel, the start of a thread */
	FUNCTION_KERNEL,
	FUNCTION_SYSTEM, /* the C library */
	FUNCTION_UNNAMED,
	FUNCTION_RUNTIME, /* an interpreter's or a virtual machine's own */
	FUNCTION_LIBRARY, /* a language's standard library, or an installed package */
	FUNCTION_NATIVE,
	FUNCTION_USER, /* the user's, in a runtime's language */
};

/* One box of a flame graph: equal names are one function, kernel and each role apart. */
struct report_function {
	const char *name;
	bool kernel;
	enum function_kind kind; /* where it was first seen */
	enum probe_role role;
	bool collects_garbage;
};

struct report_frame {
	uint32_t function;
	uint32_t line;
	const char *file; /* or NULL */
};

struct report_location {
	uint32_t module;
	uint64_t address;	  /* as in struct location */
	struct index_span frames; /* innermost first; at least one */
};

struct report_stack {
	struct index_span locations; /* in stack_locations, innermost first */
	uint32_t path;
	bool cut;
	enum cut_cause cut_cause; /* CUT_NONE if the capture does not say */
};

/* The frames of a path that are a probe's. */
struct probe_frames {
	uint32_t first; /* the index in the path of the outermost, or NO_INDEX */
	bool trapped;
	bool other_program;
};

/* A path for people: without plumbing, probes, recursion, or the runtime under the user's code. */
struct outline {
	struct index_span functions; /* in path_functions */
	uint32_t own; /* how many lead to the program's innermost; all if it has none */
};

/* How often samples of a path followed one that had just so many outer functions in common. */
struct report_turn {
	uint32_t shared; /* of their outlines; NO_INDEX if none came before in that window and
			    thread */
	uint64_t count;
	uint64_t samples; /* more than COUNT where one row stands for several */
};

/* A stack by function alone, inlined ones included: what profiles merge by. */
struct report_path {
	struct index_span functions; /* in path_functions, outermost first; may be empty */
	struct probe_frames probe;
	struct outline outline;
	struct index_span turns;
	enum reason running_reason;
};

struct report_sample {
	int64_t time;
	uint64_t weight; /* the period, in its event's unit */
	uint64_t data_address;
	uint32_t window; /* only in the selection's own rows */
	struct report_thread thread;
	uint32_t stack;
	uint32_t resource;     /* the cgroup at whose memory limit it was reclaiming, or NO_INDEX */
	uint32_t data_mapping; /* in data_mappings, or NO_INDEX */
	uint32_t cpu;
	uint32_t event;
};

/* What one thread of a chain was doing. What is not known is NO_INDEX. */
struct report_link {
	struct report_thread thread;
	enum reason reason;
	uint32_t resource; /* in resources */
	uint32_t stack;
	uint32_t cgroup;   /* in resources, for a thread outside the target */
	uint32_t quota;	   /* with REASON_THROTTLED */
	uint32_t next;	   /* in links: whom it waited for */
	bool same_process; /* as the thread that waited for this one */
};

static inline struct report_link link_to(struct report_thread thread, enum reason reason)
{
	return (struct report_link){thread,   reason,	NO_INDEX, NO_INDEX,
				    NO_INDEX, NO_INDEX, NO_INDEX, false};
}

/* A stretch of a window's critical path. */
struct report_part {
	int64_t start;
	uint64_t duration_ns;
	enum thread_state state;
	struct report_link link; /* the window's own thread */
};

/* Blocked first, then runnable. A COUNT above 1 sums that many brief waits. */
struct report_wait {
	int64_t start;
	uint64_t blocked_ns;
	uint64_t runnable_ns;
	uint64_t throttled_ns; /* a part of runnable_ns */
	uint32_t count;
	/* Each of these may be none. */
	uint32_t quota; /* in quotas, if it was throttled */
	uint32_t stack;
	struct report_thread waker; /* an interrupt has pid 0 and a comm such as "[timer]" */
	uint32_t waker_stack;
	struct report_thread holder; /* had the CPU */

	/* What the above allow, for a selection with_causes. Links only if the window has no parts.
	 */
	enum reason reason; /* of the blocked time */
	uint32_t waker_link;
	uint32_t holder_link;
};

/* Whether so little of WAIT's runnable time was not throttled that its holder is no cause. */
static inline bool only_throttled(const struct report_wait *wait)
{
	return wait->throttled_ns > wait->runnable_ns - wait->runnable_ns / 10;
}

struct report_count {
	uint32_t name;	/* in count_names */
	uint64_t value; /* or PG_COUNT_UNKNOWN */
};

/* Why a kept window stays out of percentiles and merged profiles. */
enum exclusion {
	EXCLUDED_NOT,
	EXCLUDED_STILL_OPEN, /* it idled until the recording or its thread ended */
	EXCLUDED_ABANDONED,
	EXCLUSION_COUNT,
};

struct report_window {
	int64_t id; /* unique within its capture */
	uint32_t capture;
	struct report_thread thread;
	const char *raw_label; /* any bytes, or NULL */
	uint32_t cgroup;       /* in resources, or NO_INDEX */
	uint32_t cpu;
	enum pg_scope scope;
	enum pg_end end;
	enum exclusion exclusion;
	bool baseline;
	bool lost_samples;
	bool gave_up;	 /* the client of a request did */
	uint32_t status; /* HTTP's, or 0 */
	bool has_parts;	 /* else its waits stand for its critical path */
	int64_t start;
	uint64_t duration_ns;  /* of an abandoned window, only how long it stayed open */
	uint64_t after_ns;     /* the age at which sampling began */
	struct pg_times times; /* adds up to duration_ns with PG_SCOPE_THREAD; else zero */
	/* Only in a selection with_before: how much of its capture's before_ns was sampled. */
	uint64_t before_ns;
	bool before_lost;
	/* Only in rankings: the reason with the most time, all of running counted as one. */
	enum reason main_reason;
	uint64_t main_reason_ns;
	struct report_count counts[PG_MAX_COUNTS];
	uint32_t count_count;
	/*
	 * Only in the selection's own rows, in time order. Of overlapping wide windows, only the
	 * oldest holds a shared sample.
	 */
	struct index_span samples;
	struct index_span waits;
	struct index_span parts;
};

struct report_ranking {
	struct report_window longest[RANKED_WINDOWS]; /* they own their labels */
	size_t count;
	uint64_t candidates;
};

/* Of the windows that the request chose. "Merged" is as in is_merged(). */
struct report_totals {
	uint64_t kept;
	uint64_t kept_with_losses;
	uint64_t labelled;    /* of the kept */
	uint32_t last_cgroup; /* of the kept that have one, plus 1 */
	bool spans_cgroups;
	struct pg_times kept_times;
	bool any_timed;	  /* a kept window has states */
	uint64_t samples; /* in the kept windows */
	uint64_t baseline_samples;
	struct report_ranking rankings[EXCLUSION_COUNT];

	uint64_t merged;
	uint64_t merged_timed;
	uint64_t merged_running_ns; /* for a wide window, all of it */
	struct pg_times merged_times;
	uint64_t merged_samples;
	uint64_t merged_waits;
	uint64_t merged_parts;
	uint64_t hangs;
	struct window_uid longest_hang;
	uint64_t longest_hang_ns;

	uint64_t typical; /* baseline windows */
	uint64_t typical_ns;

	uint64_t stacks;		    /* of the kept windows' samples and waits */
	uint64_t cut_stacks[CUT_DEPTH + 1]; /* by cause */
	uint32_t cut_capture;		    /* one that has some */
};

struct loader;
struct share;
struct sum;

/* What the target did before the merged windows opened. No other figure includes it. */
struct report_before {
	VEC(struct share) sums; /* weighed in CPU time, by thread name and stack */
	uint64_t time_ns;
	uint64_t samples;
	uint64_t cut_stacks;
	uint64_t windows;
	uint64_t partial; /* of those: not all of their --before was sampled */
	uint64_t lost;	  /* of those again: for a loss, not for a recording's start or a pause */
};

struct selection {
	struct report_filter filter; /* the request's */
	VEC(struct report_capture) captures;
	VEC(struct report_rule) rules;
	VEC(struct report_event) events;
	/* NO_INDEX for wall time; else that of --event, or the first if no time was measured. */
	uint32_t event;
	bool one_event;	  /* --event left out the samples of the others */
	bool one_window;  /* --window chose windows.items[0] */
	bool with_causes; /* critical paths are read too */
	bool with_before; /* and so is what came before each window */

	struct counters counters; /* the sum of the rules' */
	struct count_precision precision;
	struct report_omissions *omissions; /* its report's, or NULL */
	bool is_first;			    /* of its report, and so the one to tell of those */
	/* The longest kept window that was open at the end of the range, and so is not in it. */
	struct window_uid overrun;
	uint64_t overrun_ns;

	/* Of whole captures. */
	VEC(const char *) notices;
	VEC(struct report_listener) listeners;
	VEC(struct report_unpaired) unpaired;

	struct report_totals totals;
	VEC(struct sum) sums; /* see shares.h */
	struct map sum_indexes;
	struct report_before before;

	/* The kept windows by capture and id, with --window. */
	VEC(struct report_window) windows;
	VEC(struct report_sample) samples;
	VEC(struct report_wait) waits;
	VEC(struct report_part) parts;

	VEC(struct report_text) comms;
	VEC(struct report_text) resources;
	VEC(struct report_link) links;
	VEC(struct report_quota) quotas;
	VEC(const char *) count_names;
	VEC(const char *) data_mappings;

	VEC(struct report_stack) stacks;
	VEC(uint32_t) stack_locations;
	VEC(struct report_location) locations;
	VEC(struct report_frame) frames;
	VEC(struct report_module) modules;
	VEC(struct report_path) paths;
	VEC(uint32_t) path_functions;
	VEC(struct report_turn) turns;
	VEC(struct report_function) functions;

	VEC(char *) strings; /* owns the text of all the above */
	struct allowance *allowance;
	struct loader *loader;
};

/* The hits of the triggers on one side, and one of them to name. */
struct trigger_side {
	uint64_t hits;
	uint64_t matches;
	const char *text; /* NULL if there are none */
	bool several;
};

/* RULE may be NO_INDEX, for all. */
struct trigger_side side_of(const struct selection *selection, uint32_t rule, bool opens);
/* From the first moment that the captures cover of the range to the last, since 1970; or zeros. */
struct report_range covered_range(const struct selection *selection);
/* The first to start, of at least one. */
const struct report_capture *earliest_capture(const struct selection *selection);

/* Those of PATH, which may be NO_INDEX. NAMES is where they are put. */
struct kernel_frames kernel_frames_in(const struct selection *selection, uint32_t path,
				      const char *names[static MAX_KERNEL_FRAMES]);

/* Whether WINDOW counts in merged profiles: kept, and not excluded unless --window chose it. */
static inline bool is_merged(const struct selection *selection, const struct report_window *window)
{
	return !window->baseline && (!window->exclusion || selection->one_window);
}

/* Whether a window did little but wait until the recording, or its thread, ended. */
static inline bool ended_idle(enum pg_end end, const struct pg_times *times)
{
	return (end == PG_END_STOP || end == PG_END_EXIT) &&
	       times->blocked > times->running + times->runnable;
}

static inline struct window_uid uid_of(const struct selection *selection,
				       const struct report_window *window)
{
	return window_uid_of(selection->captures.items[window->capture].tag, window->id);
}

/* The part of CAPTURE that RANGE asks for. It may reach beyond either end. */
struct capture_span span_of_range(const struct report_capture *capture,
				  const struct report_range *range);

/* A time of CAPTURE, in nanoseconds since 1970. */
static inline uint64_t time_of_day_in(const struct report_capture *capture, int64_t time)
{
	return capture_time_of_day(capture->started_realtime, &capture->clock_steps, time);
}

/* The earliest and the latest time of day in CAPTURE. */
static inline struct realtime_span times_of_day_in(const struct report_capture *capture)
{
	return capture_times_of_day(capture->started_realtime, &capture->clock_steps,
				    (struct capture_span){0, (int64_t)capture->duration_ns});
}

/* When WINDOW opened, in nanoseconds since 1970. */
static inline uint64_t opened_at(const struct selection *selection,
				 const struct report_window *window)
{
	return time_of_day_in(&selection->captures.items[window->capture], window->start);
}

/* NULL if the captures are of several rules, whose durations must not be merged. */
static inline const struct report_rule *only_rule(const struct selection *selection)
{
	return selection->rules.count == 1 ? selection->rules.items : NULL;
}

static inline bool is_of_requests(const struct selection *selection)
{
	return only_rule(selection) && only_rule(selection)->of_requests;
}

/* The time in which --budget kept RULE's triggers from seeing. */
static inline uint64_t blind_time(const struct report_rule *rule)
{
	const uint64_t detached_ns = rule->counters.value[COUNTER_DETACHED_NS];

	return detached_ns < rule->duration_ns ? detached_ns : rule->duration_ns;
}

static inline const char *rule_title(const struct report_rule *rule)
{
	return rule->name ?: rule->triggers;
}

static inline void add_times(struct pg_times *sum, const struct report_window *window)
{
	sum->running += window->times.running;
	sum->runnable += window->times.runnable;
	sum->blocked += window->times.blocked;
	sum->unsampled += window->times.unsampled;
}

static inline uint64_t times_total(const struct pg_times *times)
{
	return times->running + times->runnable + times->blocked + times->unsampled;
}

/* The function at INDEX of PATH, from the outermost. */
static inline uint32_t path_function(const struct selection *selection, uint32_t path,
				     uint32_t index)
{
	return selection->path_functions
		.items[selection->paths.items[path].functions.first + index];
}

static inline const struct report_function *function_at(const struct selection *selection,
							uint32_t path, uint32_t index)
{
	return &selection->functions.items[path_function(selection, path, index)];
}

static inline uint32_t path_depth(const struct selection *selection, uint32_t path)
{
	return selection->paths.items[path].functions.count;
}

/* STACK may be NO_INDEX, and then so is its path. */
static inline uint32_t stack_path(const struct selection *selection, uint32_t stack)
{
	return stack == NO_INDEX ? NO_INDEX : selection->stacks.items[stack].path;
}

static inline const char *comm_of(const struct selection *selection, struct report_thread thread)
{
	return selection->comms.items[thread.comm].text;
}
