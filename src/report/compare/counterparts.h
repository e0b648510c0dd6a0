/*
 * Which of today's causes a share of the earlier recording may have been. The two go by names,
 * since the program may have been rebuilt. Where a function or a resource may only have got another
 * name, the share counts, so that doubt hides a change and never makes one.
 */
#pragma once

#include "report/common/causes.h"
#include "report/compare/study.h"

struct counterparts {
	const struct causes *causes;
	const struct selection *before;
	uint32_t
		studied[MAX_STUDIED_CAUSES]; /* the heaviest of the causes; a mask has a bit each */
	uint32_t count;
	uint64_t new_causes;

	uint64_t old_sites;  /* those that the earlier side reached by the same calls */
	uint32_t *functions; /* for each of the earlier side's, today's; or NO_INDEX */
	uint32_t *resources;
	struct map places; /* in masks */
	VEC(uint64_t) masks;
};

struct counterparts counterparts_of(const struct causes *causes, const struct selection *before);
/* For a share of each side, the studied causes that it counts for. */
uint64_t counterparts_before(struct counterparts *counterparts, const struct share *share);
uint64_t counterparts_after(const struct counterparts *counterparts, const struct share *share);
void counterparts_free(struct counterparts *counterparts);
