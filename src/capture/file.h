/*
 * A capture on disk. While it is written, it has SQLite's write-ahead log beside it, so that
 * readers never hold up the writer and a commit needs no fsync. Sealing folds the log in.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <sys/types.h>

#include "capture/schema.h"

struct capture_file {
	char *path; /* absolute */
	int fd;	    /* holds the lock that marks the capture as being written */
	sqlite3 *db;
};

/* The file appears with its schema and settings, or not at all. */
int capture_file_create(struct capture_file *file, const char *path,
			const struct capture_settings *settings, uid_t owner, gid_t group,
			struct error *error);
/* Leaves a single file. Every statement must be finalized. */
int capture_file_seal(struct capture_file *file, struct error *error);
void capture_file_close(struct capture_file *file);

/* Never call it while this process has the capture open: it would drop SQLite's locks. */
bool capture_is_being_written(const char *path);
/* Whether NAME is that of a log, or of the copy that sealing may make. */
bool capture_is_side_file(const char *name);

/* Moves the capture at PATH, if any, to PATH.old, whole even if its writer was killed. */
int capture_set_aside(const char *path, struct error *error);
/* Undoes that, unless there is a file at PATH again. */
void capture_put_back(const char *path);

/* Describes the last failure of DB, and returns it as a negative errno. */
int capture_file_error(const struct capture_file *file, sqlite3 *db, struct error *error);
