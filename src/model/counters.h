/* Every counter, declared once for the summary, the capture, the JSON and the metrics. */
#pragma once

#include <stdint.h>

#include "model/reason.h"

/* X(ID, name, whether a non-zero value means that something is missing, description) */
#define COUNTERS(X)                                                                                \
	X(WINDOWS_KEPT, windows_kept, false, "windows written to the capture")                     \
	X(WINDOWS_TOO_FAST, windows_too_fast, false, "windows shorter than --slower-than")         \
	X(WINDOWS_OVER_LIMIT, windows_over_limit, false, "windows past --limit or --max-windows")  \
	X(WINDOWS_OVER_BUDGET, windows_over_budget, true, "windows shed to stay within --budget")  \
	X(WINDOWS_LOST, windows_lost, true, "windows lost to a full ring, table or disk")          \
	X(STRAY_CLOSES, stray_closes, false, "closes that found no open window")                   \
	X(SAMPLES, samples, false, "samples written to the capture")                               \
	X(SAMPLES_LOST, samples_lost, true, "samples lost to a full ring, queue or disk")          \
	X(WAITS_LOST, waits_lost, true, "wait records lost to a full ring, queue or disk")         \
	X(TRACKING_LOST, tracking_lost, true, "mapping and process records lost to a full ring")   \
	X(THROTTLES, throttles, true, "times that the kernel throttled an event")                  \
	X(TRIGGERS_MISSED, triggers_missed, true, "trigger hits skipped inside another trigger")   \
	X(READS_FAILED, reads_failed, true, "values of labels, keys or conditions not in memory")  \
	X(PROCESSES_LOST, processes_lost, true, "processes or cgroups that could not be followed") \
	X(LATE_ATTACHES, late_attaches, true, "new processes that ran before they were probed")    \
	X(LATE_ATTACH_NS, late_attach_ns, false, "time that new processes ran unprobed")           \
	X(RETURNS_MISSED, returns_missed, true, "returns to a caller that had no probe yet")       \
	X(DETACHES, detaches, true, "times that probes were detached to stay within --budget")     \
	X(DETACHED_NS, detached_ns, false, "time that probes were detached for --budget")          \
	X(WRITE_ERRORS, write_errors, true, "failed commits to the capture")                       \
	X(PROBE_HITS, probe_hits, false, "times that a trigger's program ran")                     \
	X(TICKS, ticks, false, "interrupts caused by sampling")                                    \
	X(UNPAIRED_CONNECTIONS, unpaired_connections, true,                                        \
	  "connections whose requests are not timed")                                              \
	X(BEFORE_LOST, before_lost, true, "kept windows that lost samples of --before")            \
	X(SWITCHES_UNREPORTED, switches_unreported, false,                                         \
	  "times that a switch or a wake-up had to be inferred")                                   \
	X(COST_NS, cost_ns, false, "estimated CPU time of ticks and probes")

enum counter {
#define X(id, name, is_loss, help) COUNTER_##id,
	COUNTERS(X)
#undef X
	COUNTER_COUNT
};

struct counter_info {
	const char *name;
	const char *help;
	_Bool is_loss;
};

extern const struct counter_info counter_info[COUNTER_COUNT];

struct counters {
	uint64_t value[COUNTER_COUNT];
	/* The kept windows' time, by what their own threads were doing. */
	uint64_t cause_ns[REASON_COUNT];
};

/* All windows that ended: the sum of the five window counters. */
uint64_t counters_windows_seen(const struct counters *counters);
void counters_add(struct counters *sum, const struct counters *counters);
/* The part of DURATION_NS, from 0 to 1, in which the budget kept the triggers from seeing. */
double counters_blind_share(const struct counters *counters, uint64_t duration_ns);
