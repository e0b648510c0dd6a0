/*
 * Decides which labels and causes of one rule are slower than before. Plain numbers in and out.
 *
 * Every window is timed, but only the kept ones are explained, and each side keeps others. So a
 * kept window stands for the windows of its label and length that were not. What none stands for
 * could have had any cause: on the earlier side it counts against every one.
 */
#pragma once

#include "report/compare/tail.h"

#define MAX_STUDIED_CAUSES 64
/* A label needs this many windows on each side. */
#define LEAST_WINDOWS 5

/* Label 0 is for the windows of all that are not told apart. */
#define REST_LABEL 0
#define EVERY_LABEL UINT32_MAX

enum study_period {
	PERIOD_BEFORE,
	PERIOD_AFTER,
	PERIOD_COUNT,
};

struct study_plan {
	uint32_t labels; /* the weightiest first, after the rest */
	uint32_t causes;
	uint64_t new_causes; /* as bits: the program's own doing, and never seen before */
	uint64_t recorded_ns[PERIOD_COUNT];
};

struct kept_window {
	enum study_period period;
	uint32_t label;
	int64_t start; /* on any one clock */
	uint64_t duration_ns;
};

struct time_by_cause {
	/* By cause. Before, a time may count for several. */
	uint64_t time_ns[MAX_STUDIED_CAUSES];
	uint64_t sampling_error_ns[MAX_STUDIED_CAUSES];
	uint64_t unexplained_ns;
};

/* A label, a cause, or with neither, all windows. */
struct study_finding {
	uint32_t label; /* for a cause, where it is surest; or EVERY_LABEL */
	bool is_cause;
	uint32_t cause;
	/* The mean. For all labels, the earlier side is weighed as if it had the later's mix. */
	double mean_ns[PERIOD_COUNT];
	struct tail_verdict verdict;
};

struct findings {
	VEC(struct study_finding) list;
};

struct study;

struct study *study_new(const struct study_plan *plan);
/* First come all windows that were timed. COUNT may be negative, to take some back. */
void study_see(struct study *study, enum study_period period, uint32_t label, uint32_t bucket,
	       double count);
/* With them, those that will be explained. */
void study_keep(struct study *study, const struct kept_window *window);
void study_weigh(struct study *study);
/* Then each of those again. */
void study_explain(struct study *study, const struct kept_window *window,
		   const struct time_by_cause *explanation);
/* Of two equal sides, it finds anything in fewer than 1 case in 100. The caller frees the list. */
struct findings study_conclude(struct study *study);

/* Once it is weighed. */
double study_windows(const struct study *study, enum study_period period, uint32_t label);
void study_free(struct study *study);
