/* What a capture holds: its version, its words for enums and dates, and the tables of a new one. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "model/window.h"

#define CAPTURE_APPLICATION_ID 0x50676174 /* "Pgat" */
#define CAPTURE_VERSION 2		  /* docs/capture.md says what the earlier ones lack */
/* SQLite opens no path over 512 bytes, and a capture's side files have suffixes. */
#define CAPTURE_MAX_PATH 500
#define LONG_PATH_ERROR "its full path is over 500 bytes, which is too long for SQLite"

/* The writer adds the machine's description and perfgate's version. */
struct capture_settings {
	const char *rule;   /* as a command line */
	const char *name;   /* or NULL */
	const char *target; /* in words: "pid 4211 (redis-server)" */
	const char *pacer;
	enum pg_scope scope;
	uint64_t slower_than_ns;
	uint64_t after_ns;
	bool auto_threshold; /* those two then follow the commits */
	uint64_t timeout_ns;
	uint64_t before_ns; /* 0 without --before */
	uint32_t baseline;
	uint32_t stack_bytes; /* 0 with --stacks fp */
	bool data;
	const struct event *events;
	size_t event_count;
	const struct event *counts;
	size_t count_count;
	uint64_t started;	   /* CLOCK_MONOTONIC; a window may have opened before it */
	uint64_t started_realtime; /* the same moment since 1970; 0 leaves it to the clock */
	/* After a rotation: the first capture's `started`, and the windows kept since. Else 0. */
	uint64_t recording_started;
	uint64_t kept_before;
};

/* The bytes of a capture that holds only its settings, for sqlite3_free(); NULL after a failure. */
unsigned char *schema_image(const struct capture_settings *settings, size_t *size,
			    struct error *error);

const char *capture_scope_name(enum pg_scope scope);
const char *capture_end_name(enum pg_end end);
const char *capture_module_kind_name(enum module_kind kind);
/* NULL for CUT_NONE. */
const char *capture_cut_name(enum cut_cause cause);
/* NULL for FRAME_NATIVE. */
const char *capture_role_name(enum frame_role role);

/* Each gives the enum's value, or -1 for NULL or an unknown word. */
int capture_scope_named(const char *name);
int capture_end_named(const char *name);
int capture_module_kind_named(const char *name);
/* CUT_NONE for NULL or an unknown word. */
enum cut_cause capture_cut_named(const char *name);
/* FRAME_NATIVE for NULL or an unknown word. */
enum frame_role capture_role_named(const char *name);

/* "2026-01-31T12:00:00.000000Z", from nanoseconds since 1970. */
void capture_format_time(uint64_t realtime, char text[static 32]);
