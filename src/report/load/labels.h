/* A rule's kept windows by label, SQL by its shape, in bounded memory however many labels there
 * are. */
#pragma once

#include "report/common/selection.h"

struct label_sum {
	char *raw;
	uint64_t kept;
	/* Of those that are merged. */
	uint64_t windows;
	uint64_t total_ns;
	struct pg_times times;
	uint64_t credit; /* total_ns, less what it has paid to keep its place */
};

struct idle_window {
	char *raw; /* or NULL */
	uint64_t duration_ns;
};

struct labels {
	/* The heaviest first; each is exact. It has all with over 1 part in 8,192 of the time. */
	VEC(struct label_sum) list;
	struct map indexes; /* by a hash of the text */
	struct label_sum all;
	VEC(struct idle_window) still_open;
};

/* LABELS starts zeroed, and must be freed even after a failure. */
int labels_of(const struct selection *selection, uint32_t rule, struct labels *labels,
	      struct error *error);
/* Or NULL. */
const struct label_sum *labels_find(const struct labels *labels, const char *raw);
void labels_free(struct labels *labels);
