/*
 * The durations of windows by label, in bounded memory however many labels come. It remembers the
 * most frequent, those with the most kept time, and the latest; and it lists the best of those.
 */
#pragma once

#include "base/map.h"
#include "model/label_batch.h"

#define MAX_LISTED_LABELS 256
/* What the windows of all other labels go by. */
#define OTHER_LABELS "[other]"

struct bucket_count {
	uint64_t start; /* the bucket's number */
	uint64_t count;
	bool changed;
};

struct label_count {
	char *label;
	uint64_t seen; /* with the abandoned, which are in no bucket */
	uint64_t sum_ns;
	uint64_t max_ns;
	VEC(struct bucket_count) buckets; /* in order */
	uint64_t kept;
	uint64_t kept_ns;

	uint64_t id; /* from 1 up, in order of arrival */
	uint64_t used_at;
	bool has_returned; /* it was forgotten once, and those windows are among the rest */
	bool listed;
	bool changed; /* this and the buckets' are the caller's to clear */
	bool stored;  /* and this is the caller's alone. It is not forgotten while set. */
	bool stays;
};

/* A zeroed one is empty. */
struct label_tally {
	VEC(struct label_count *) counts;
	struct map by_label;
	uint32_t *forgotten;	     /* some of their hashes */
	struct label_rest untracked; /* forgotten, or added without a label */
	uint64_t last_id;
	uint64_t clock;
};

/* The label that LABEL is counted under: its shape, if it is SQL. The caller frees it. */
char *label_group(const char *label);

/* These three take a label as it is. The first also takes NULL, for the rest. */
void label_tally_add(struct label_tally *tally, const char *label,
		     const struct label_windows *windows);
void label_tally_keep(struct label_tally *tally, const char *label, uint64_t windows,
		      uint64_t kept_ns);
struct label_count *label_tally_find(const struct label_tally *tally, const char *label);
/* Groups the labels. */
void label_tally_add_batch(struct label_tally *tally, const struct label_batch *batch);

/* Sets each count's `listed`, and gives the windows of the others. */
void label_tally_list(struct label_tally *tally, struct label_rest *rest);
void label_count_add_to(const struct label_count *count, struct label_rest *sum);
void label_tally_free(struct label_tally *tally);
