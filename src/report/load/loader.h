/* What the steps of loading share: the open capture, and each string and object stored once. */
#pragma once

#include "base/map.h"
#include "capture/reader.h"
#include "model/label_batch.h"
#include "report/common/selection.h"

enum row_lookup {
	LOOKUP_THREAD,
	LOOKUP_STACK,
	LOOKUP_LOCATION,
	LOOKUP_FRAMES,
	LOOKUP_SYMBOL,
	LOOKUP_SOURCE,
	LOOKUP_MAPPING,
	LOOKUP_DATA_MAPPING,
	LOOKUP_QUOTA,
	LOOKUP_RESOURCE,
	LOOKUP_LINK,
	LOOKUP_BEFORE_WINDOW,
	LOOKUP_BEFORE_SAMPLES,
	LOOKUP_COUNT,
};

/* What is merged across captures. */
enum shared_kind {
	SHARED_STRING,
	SHARED_NOTICE,
	SHARED_EVENT,
	SHARED_COUNT_NAME,
	SHARED_DATA_MAPPING,
	SHARED_COMM,
	SHARED_LABEL,
	SHARED_QUOTA,
	SHARED_RESOURCE,
	SHARED_LINK,
	SHARED_LISTENER,
	SHARED_UNPAIRED,
	SHARED_RULE,
	SHARED_MODULE,
	SHARED_FUNCTION,
	SHARED_LOCATION,
	SHARED_STACK,
	SHARED_PATH,
	SHARED_STACK_UNDER,
	SHARED_BEFORE_SUM,
	SHARED_COUNT,
};

#define ROW_CACHE 1024
/* About what an entry takes in a map that is about to grow. */
#define ENTRY_BYTES 48

/* The rows that a capture had when it was first read. It may grow, but a report does not follow. */
struct row_extent {
	int64_t first_window;
	int64_t last_window;
	int64_t first_sample;
	int64_t last_sample;
	int64_t first_wait;
	int64_t last_wait;
	int64_t first_part;
	int64_t last_part;
	bool has_counts;
	bool waits_in_order; /* of their windows */
	bool parts_in_order;
	bool samples_out_of_order; /* those of thread windows; known after the first scan */
	bool shares_samples;	   /* a wide window that is not merged may hold another's samples */
};

struct loaded_file {
	char *path;
	struct row_extent extent;
	struct map events; /* from a row id to an index */
	bool has_gone;
};

/* The durations of a rule's kept windows that did not close. */
struct endings {
	struct histogram unclosed;
	struct histogram idle; /* some of those */
	bool max_is_rough;     /* the rule's longest window was taken out */
};

/* What the filter leaves of a rule. */
struct narrowed_rule {
	struct counters counters;
	struct label_rest seen;
	uint64_t duration_ns;
	/* Of the kept windows. */
	struct histogram idle;
	uint64_t abandoned;
	uint64_t longest_ns;
};

struct loader {
	struct report_request request;
	struct selection *selection;
	struct map shared[SHARED_COUNT];    /* a hash of an object's content, to its index */
	VEC(struct loaded_file) files;	    /* by capture */
	VEC(struct endings) endings;	    /* by rule */
	VEC(struct narrowed_rule) narrowed; /* likewise, if the filter narrows */
	const char *failed_path;	    /* of a capture that could not be read */
	bool holds_no_file;		    /* between scans */
	bool is_loaded;			    /* the rows have been read once */
	uint64_t total;			    /* of all amounts, so that no sum can overflow */
	size_t uneven_windows;
	struct map before_given; /* by recording: the times whose history this scan has given */

	/* The rest is for the capture that is open. Its maps go from a row id to an index. */
	uint32_t capture; /* or NO_INDEX */
	struct capture_reader reader;
	struct counters counters; /* once its summary is read */
	sqlite3_stmt *lookups[LOOKUP_COUNT];
	struct map known[LOOKUP_COUNT];
	size_t known_bytes; /* what they took from the allowance */
	struct cached_thread {
		int64_t id;
		struct report_thread thread;
	} threads[ROW_CACHE];
	struct cached_link {
		int64_t id;
		struct report_link link;
	} links[ROW_CACHE];
	struct cached_reason {
		uint64_t key;
		enum reason reason;
	} reasons[ROW_CACHE];
};

/* Closes any other: one is open at a time, since there may be thousands. */
void loader_open(struct loader *loader, uint32_t capture);
/* The same for one that was read before, unless it is still open. */
void loader_reopen(struct loader *loader, uint32_t capture);
/*
 * The first failure to read the open capture, which is then closed; or 0. A user's capture that
 * was deleted after it was loaded is only counted.
 */
int loader_status(struct loader *loader, struct error *error);
/* After each scan. */
void loader_rest(struct loader *loader);
void loader_free(struct loader *loader);

/* Takes BYTES from the allowance, or fails. */
void load_charge(struct loader *loader, size_t bytes);

/* The index in the selection's strings of RAW, escaped. */
uint32_t load_string_index(struct loader *loader, const char *raw);
/* Escaped, and owned by the selection; NULL for NULL. */
const char *load_string(struct loader *loader, const char *raw);
/* The same, but not escaped. */
const char *load_label(struct loader *loader, const char *raw);
void load_notice(struct loader *loader, const char *raw);
/* Like capture_amount(), for a value that will be summed. */
uint64_t load_amount(struct loader *loader, sqlite3_stmt *query, int column);
/* The same for a value that is in hand. */
uint64_t load_summand(struct loader *loader, uint64_t amount);

/* True if no object of KIND had HASH, which now stands for NEXT. Sets *INDEX either way. */
bool load_is_new(struct loader *loader, enum shared_kind kind, uint64_t hash, size_t next,
		 uint32_t *index);
