/* What the parts of model_load() share. Only what the chosen windows refer to is read. */
#pragma once

#include "base/map.h"
#include "capture/reader.h"
#include "report/model.h"

enum lookup {
	LOOKUP_THREAD,
	LOOKUP_STACK,
	LOOKUP_LOCATION,
	LOOKUP_FRAMES,
	LOOKUP_SYMBOL,
	LOOKUP_SOURCE,
	LOOKUP_MAPPING,
	LOOKUP_DATA_MAPPING,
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
	SHARED_THREAD,
	SHARED_MODULE,
	SHARED_FUNCTION,
	SHARED_LOCATION,
	SHARED_STACK,
	SHARED_PATH,
	SHARED_COUNT,
};

struct loader {
	const struct report_request *request;
	struct model *model;
	struct map shared[SHARED_COUNT]; /* a hash of an object's content, to its index */
	uint64_t total;			 /* of all amounts, so that no sum can overflow */
	size_t uneven_windows;

	/* The rest is for the capture being read. Its maps go from a row id to an index. */
	struct capture_reader reader;
	uint32_t capture;
	sqlite3_stmt *lookups[LOOKUP_COUNT];
	struct map known[LOOKUP_COUNT];
	struct map events;
	struct map windows;
};

/* Settings, events, triggers, notices, counters and the histogram. */
void load_summary(struct loader *loader);
/* The chosen windows, with their samples and waits. */
void load_windows(struct loader *loader);

/* Each gives the index for a row id. NULL in a row reads as id 0, which gives MODEL_NONE. */
uint32_t load_thread(struct loader *loader, int64_t id);
uint32_t load_stack(struct loader *loader, int64_t id);
uint32_t load_data_mapping(struct loader *loader, int64_t id);
uint32_t load_empty_stack(struct loader *loader);

/* Escaped, and owned by the model; NULL for NULL. */
const char *load_string(struct loader *loader, const char *raw);
uint32_t load_label(struct loader *loader, const char *raw);
void load_notice(struct loader *loader, const char *raw);
/* Like capture_amount(), for a value that will be summed. */
uint64_t load_amount(struct loader *loader, sqlite3_stmt *query, int column);

/* True if no object of KIND had HASH, which now stands for NEXT. Sets *INDEX either way. */
bool load_is_new(struct loader *loader, enum shared kind, uint64_t hash, size_t next,
		 uint32_t *index);
