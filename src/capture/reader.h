/*
 * Opens a capture, which may be live, cut or hostile, for queries on one snapshot of it.
 *
 * The first failure sticks: later queries give no rows, and capture_close() reports it.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

/* The most that a duration, a weight or a count may be, and the farthest a time may lie from 0. */
#define CAPTURE_MAX_AMOUNT (1LL << 60)

struct capture_reader {
	sqlite3 *db;
	char *path;	  /* escaped, for messages */
	bool is_capture;  /* by its header */
	bool wants_log;	  /* likewise */
	uint32_t version; /* likewise */
	bool lacks_log;	  /* it wants one, so its latest commits are missing */
	uint64_t size;	  /* with its log */
	uint64_t work_left;
	int failure;
	struct error error;
};

/* READER must stay where it is, and be closed even after a failure. */
void capture_open(struct capture_reader *reader, const char *path);
/* Every query must be finalized. */
int capture_close(struct capture_reader *reader, struct error *error);

/* Whether PATH is a capture, even a damaged or newer one, or one of its side files. */
bool capture_is_at(const char *path);

/* NULL after a failure, which every function here accepts. */
sqlite3_stmt *capture_query(struct capture_reader *reader, const char *sql);
bool capture_next(struct capture_reader *reader, sqlite3_stmt *query);
/* Restarts QUERY with ID as its parameter, and steps to the first row. */
bool capture_find(struct capture_reader *reader, sqlite3_stmt *query, int64_t id);

/* Fails with "PATH is damaged: ...". */
void capture_damaged(struct capture_reader *reader, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* A value out of range is damage. NULL is 0. */
uint64_t capture_amount(struct capture_reader *reader, sqlite3_stmt *query, int column);
int64_t capture_time(struct capture_reader *reader, sqlite3_stmt *query, int column);

/* Any bytes, or NULL; valid until the next row. */
static inline const char *capture_text(sqlite3_stmt *query, int column)
{
	return (const char *)sqlite3_column_text(query, column);
}

static inline void cleanup_query(sqlite3_stmt **query)
{
	sqlite3_finalize(*query);
}

#define auto_finalize auto_with(cleanup_query)
