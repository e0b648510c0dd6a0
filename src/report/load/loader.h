/* What the parts of model_load() share. Only what the chosen windows refer to is read. */
#pragma once

#include "base/map.h"
#include "capture/reader.h"
#include "report/common/selection.h"

enum lookup {
	LOOKUP_THREAD,
	LOOKUP_STACK,
	LOOKUP_LOCATION,
	LOOKUP_FRAMES,
	LOOKUP_SYMBOL,
	LOOKUP_SOURCE,
	LOOKUP_MAPPING,
	LOOKUP_DATA_MAPPING,
	LOOKUP_QUOTA,
	LOOKUP_COUNT,
};

/* What is merged across captures. */
enum shared {
	SHARED_STRING,
	SHARED_NOTICE,
	SHARED_EVENT,
	SHARED_COUNT_NAME,
	SHARED_DATA_MAPPING,
	SHARED_COMM,
	SHARED_LABEL,
	SHARED_QUOTA,
	SHARED_RULE,
	SHARED_MODULE,
	SHARED_FUNCTION,
	SHARED_LOCATION,
	SHARED_STACK,
	SHARED_PATH,
	SHARED_COUNT,
};

#define THREAD_CACHE 1024

/* The rows that a capture had when it was first read. It may grow, but a report does not follow. */
struct extent {
	int64_t first_window;
	int64_t last_window;
	int64_t first_sample;
	int64_t last_sample;
	int64_t first_wait;
	int64_t last_wait;
	bool has_counts;
	bool waits_in_order; /* of their windows */
	bool shares_samples; /* a wide window that is not merged may hold another's samples */
};

struct source_file {
	char *path;
	struct extent extent;
	struct map events; /* from a row id to an index */
};

/* The durations of a rule's kept windows that did not close. */
struct endings {
	struct histogram unclosed;
	struct histogram idle; /* some of those */
	bool max_is_rough;     /* the rule's longest window was taken out */
};

struct loader {
	struct report_request request;
	struct model *model;
	struct map shared[SHARED_COUNT]; /* a hash of an object's content, to its index */
	VEC(struct source_file) files;	 /* by capture */
	VEC(struct endings) endings;	 /* by rule */
	bool is_loaded;			 /* the rows have been read once */
	uint64_t total;			 /* of all amounts, so that no sum can overflow */
	size_t uneven_windows;

	/* The rest is for the capture that is open. Its maps go from a row id to an index. */
	uint32_t capture; /* or MODEL_NONE */
	struct capture_reader reader;
	sqlite3_stmt *lookups[LOOKUP_COUNT];
	struct map known[LOOKUP_COUNT];
	size_t known_bytes; /* what they took from the allowance */
	struct cached_thread {
		int64_t id;
		struct model_thread thread;
	} threads[THREAD_CACHE];
};

/* Of the open capture: settings, events, triggers, notices, counters and the histogram. */
void load_summary(struct loader *loader);
/* Likewise: which of its rows are wanted, and how its windows ended. */
void load_survey(struct loader *loader);
/* After every survey: decides what a hang is, and takes idle windows out of the histograms. */
void settle_endings(struct loader *loader);
/* Whether a window did little but wait until the recording, or its thread, ended. */
bool ended_idle(enum pg_end end, const struct pg_times *times);
/* Gives VISITOR the open capture's chosen windows, with their waits and samples. */
void load_rows(struct loader *loader, struct row_visitor *visitor);
/* Sums the rows of every capture into the model, and keeps them if they are needed. */
int load_sums(struct loader *loader, struct error *error);

/* Takes BYTES from the allowance, or fails. */
void load_charge(struct loader *loader, size_t bytes);

/* NO_THREAD for id 0. */
struct model_thread load_thread(struct loader *loader, int64_t id);
/* Each gives the index for a row id. NULL in a row reads as id 0, which gives MODEL_NONE. */
uint32_t load_stack(struct loader *loader, int64_t id);
uint32_t load_data_mapping(struct loader *loader, int64_t id);
/* For id 0, a quota of which nothing is known. */
uint32_t load_quota(struct loader *loader, int64_t id);
uint32_t load_empty_stack(struct loader *loader);

/* Escaped, and owned by the model; NULL for NULL. */
const char *load_string(struct loader *loader, const char *raw);
/* The same, but not escaped. */
const char *load_label(struct loader *loader, const char *raw);
void load_notice(struct loader *loader, const char *raw);
/* Like capture_amount(), for a value that will be summed. */
uint64_t load_amount(struct loader *loader, sqlite3_stmt *query, int column);

/* True if no object of KIND had HASH, which now stands for NEXT. Sets *INDEX either way. */
bool load_is_new(struct loader *loader, enum shared kind, uint64_t hash, size_t next,
		 uint32_t *index);
