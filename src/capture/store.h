/*
 * The writer's statements and its transaction, with each thread, stack and name stored once. After
 * a failure, all is skipped until the commit.
 */
#pragma once

#include "base/map.h"
#include "capture/file.h"
#include "model/path.h"

enum sql_statement {
	SQL_BEGIN,
	SQL_COMMIT,
	SQL_PROGRESS,
	SQL_COMPLETE,
	SQL_COUNTER,
	SQL_BUCKET,
	SQL_SETTING,
	SQL_LABEL,
	SQL_LABEL_BUCKET,
	SQL_DELETE_LABELS,
	SQL_DELETE_LABEL_BUCKETS,
	SQL_SLICE,
	SQL_LABEL_SLICE,
	SQL_DELETE_LABEL_SLICES,
	SQL_LABEL_NAME,
	SQL_TRIGGER,
	SQL_LISTENER,
	SQL_UNPAIRED,
	SQL_NOTICE,
	SQL_THREAD,
	SQL_WINDOW,
	SQL_FIND_WINDOW,
	SQL_MARK_WINDOW,
	SQL_COUNT,
	SQL_SAMPLE,
	SQL_SAMPLE_BATCH,
	SQL_WAIT,
	SQL_BEFORE_WINDOW,
	SQL_BEFORE_SAMPLE,
	SQL_QUOTA,
	SQL_PART,
	SQL_LINK,
	SQL_RESOURCE,
	SQL_STACK,
	SQL_LOCATION,
	SQL_FRAME,
	SQL_SYMBOL,
	SQL_SOURCE,
	SQL_MAPPING,
	SQL_DATA_MAPPING,
	STATEMENT_COUNT,
};

/* A statement costs more than a row, so SQL_SAMPLE_BATCH inserts this many. */
#define SAMPLE_BATCH 64

struct sql_value {
	enum {
		VALUE_NULL,
		VALUE_NUMBER,
		VALUE_TEXT,
		VALUE_BLOB
	} kind;
	union {
		int64_t number;
		const char *text; /* any bytes */
		struct {
			const void *bytes;
			size_t size;
		} blob;
	};
};

static inline struct sql_value number_value(uint64_t number)
{
	return (struct sql_value){VALUE_NUMBER, {.number = (int64_t)number}};
}

static inline struct sql_value number_if(bool known, uint64_t number)
{
	return known ? number_value(number) : (struct sql_value){0};
}

/* An id of 0 is NULL. */
static inline struct sql_value id_value(uint64_t id)
{
	return number_if(id != 0, id);
}

static inline struct sql_value text_value(const char *text)
{
	return (struct sql_value){text ? VALUE_TEXT : VALUE_NULL, {.text = text}};
}

static inline struct sql_value blob_value(const void *bytes, size_t size)
{
	return (struct sql_value){VALUE_BLOB, {.blob = {bytes, size}}};
}

struct capture_store {
	struct capture_file file;
	sqlite3_stmt *statements[STATEMENT_COUNT];
	struct map interned; /* a hash of what a row holds, to its id */
	bool in_transaction;
	int failure;
	struct error error;
};

/* Begins a transaction if none is open. Returns whether the statement gave a row. */
bool store_run_values(struct capture_store *store, enum sql_statement statement,
		      const struct sql_value *values, size_t count);

#define store_run(store, statement, ...)                                                           \
	({                                                                                         \
		const struct sql_value values_[] = {__VA_ARGS__};                                  \
		store_run_values(store, statement, values_, sizeof(values_) / sizeof(values_[0])); \
	})

/* Commits, or after any failure rolls back, and is ready for the next transaction. */
int store_commit(struct capture_store *store, struct error *error);
/* Rolls back, and forgets any failure. */
void store_abandon(struct capture_store *store);
void store_finalize(struct capture_store *store);

/* Each gives the id of an equal row, which it writes if it remembers none; 0 for NULL. */
uint64_t intern_thread(struct capture_store *store, const struct thread *thread);
uint64_t intern_stack(struct capture_store *store, const struct stack *stack);
uint64_t intern_quota(struct capture_store *store, const char *cgroup, uint64_t quota_ns,
		      uint64_t period_ns);
/* The first of PART's links, which leads to the others. */
uint64_t intern_chain(struct capture_store *store, const struct path_part *part);
uint64_t intern_name(struct capture_store *store, enum sql_statement table, const char *name);
