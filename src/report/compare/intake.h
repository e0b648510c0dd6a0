/* Reads one rule's windows, of both sides, into a study. */
#pragma once

#include "report/compare/counterparts.h"

struct intake {
	struct study *study;
	struct counterparts *counterparts;
	const struct selection *selections[PERIOD_COUNT];
	uint32_t rules[PERIOD_COUNT];
	struct map
		labels; /* from a hash of the text to the study's; if empty, none is told apart */
};

/* Up to study_weigh(). */
int intake_count(const struct intake *intake, struct error *error);
int intake_explain(const struct intake *intake, struct error *error);
