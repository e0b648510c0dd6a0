/* The merged windows by label, in bounded memory however many labels there are. */
#pragma once

#include "report/common/selection.h"

#define MAX_LABEL_SUMS 32768

struct label_sum {
	char *raw;
	uint64_t windows;
	uint64_t total_ns;
	uint64_t max_ns;
	struct pg_times times;
	uint64_t credit; /* total_ns, less what it has paid to keep its place */
};

struct labels {
	VEC(struct label_sum) list; /* the heaviest first; each is exact */
	/* There were too many. It has every label with more than 1 part in 8,192 of the time. */
	bool is_part;
};

/* LABELS starts zeroed, and must be freed even after a failure. */
int labels_of(const struct selection *selection, struct labels *labels, struct error *error);
void labels_free(struct labels *labels);
