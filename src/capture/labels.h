/* A capture's labels: all are tallied in memory, and the file holds those that are listed. */
#pragma once

#include "capture/store.h"
#include "model/label_tally.h"

/* A zeroed one is empty. */
struct capture_labels {
	struct label_tally tally;
	struct label_rest stored_rest;
	bool changed;
	bool in_doubt; /* a commit has failed since the file last agreed with this */
};

void capture_labels_add(struct capture_labels *labels, const struct label_batch *batch);
/* GROUP is a kept window's label, by label_group(). */
void capture_labels_keep(struct capture_labels *labels, const char *group, uint64_t kept_ns);
/* Writes what has changed. The caller sets `in_doubt` if the commit then fails. */
void capture_labels_write(struct capture_labels *labels, struct capture_store *store);
