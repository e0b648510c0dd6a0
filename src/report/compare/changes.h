/* What --compare found: the labels and causes that are slower than before, beyond the noise. */
#pragma once

#include "report/common/causes.h"

/* What a rule's windows go by, if they are slower and no label or cause accounts for it. */
#define ALL_LABELS "[all]"

/* Of a label or of a cause. Its strings are its own. */
struct change {
	uint32_t rule;
	char *raw_label; /* SQL by its shape; NULL for a cause */
	uint32_t cause;	 /* in the comparison's causes, or NO_INDEX */
	/* The mean for each window seen: of that label, or for a cause, of the rule. */
	uint64_t before_ns;
	uint64_t after_ns;

	char *title;	/* the label, or "waiting for a lock in f (a.c:4)" */
	char *root;	/* "held by thread b, running in g (b.c:9)", or NULL */
	char *evidence; /* "12% took over 8 ms, against none before" */
};

/* One of the selection's rules, and the same rule in what it is compared with. */
struct compared_rule {
	uint32_t rule;
	const struct selection *before;
	uint32_t before_rule;
};

/* Of one selection. */
struct report_comparison {
	char *against;			 /* "old.db", or "the same range 1d earlier" */
	VEC(struct compared_rule) rules; /* not those that only one side has */
	struct causes causes;		 /* as causes_of_windows() gives them */
	VEC(struct change) changes;	 /* the largest after_ns - before_ns first */
	VEC(char *) notes;		 /* sentences on what could not be compared */
};
