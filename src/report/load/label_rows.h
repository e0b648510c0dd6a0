/* What a report says of each label: its kept windows against all that were seen. */
#pragma once

#include "report/common/selection.h"

struct label_row {
	char *raw; /* SQL by its shape; NULL for all the labels that have no row */
	uint32_t rule;
	uint64_t kept;
	/* Of those that are merged. */
	uint64_t merged;
	uint64_t kept_ns;
	struct pg_times times;

	bool knows_seen; /* and the rest. A capture of version 1 does only if it kept every window.
			  */
	uint64_t seen;
	uint64_t p50_ns;
	uint64_t p99_ns;
	uint64_t p999_ns;
	uint64_t max_ns;
};

/* For each rule, at most MAX_LISTED_LABELS by kept time, and then any others as one. */
struct label_rows {
	VEC(struct label_row);
};

/* ROWS starts zeroed, and must be freed even after a failure. */
int label_rows_of(const struct selection *selection, struct label_rows *rows, struct error *error);
void label_rows_free(struct label_rows *rows);
