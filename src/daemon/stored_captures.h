/*
 * The names of the daemon's captures: RULE/20260131T120000.000Z-CHECK.db. CHECK is a checksum of
 * the rule and the time, so the daemon knows its own files without a record that could be lost.
 * A capture that someone renamed, moved to another folder or made with `record` does not match.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

struct stored_capture {
	char *path; /* of the main file */
	uint64_t modified_ns;
	uint64_t bytes; /* with its side files */
};

struct stored_captures {
	VEC(struct stored_capture) list;
};

char *stored_capture_path(const char *output, const char *rule, uint64_t unix_ms);
uint64_t stored_capture_bytes(const char *path);
/* Changes with each write to an open capture's log. 0 if it has none. */
uint64_t stored_capture_log_version(const char *path);
/* With its side files. Returns a negative errno if any of them remains. */
int stored_capture_delete(const char *path);

/* Adds the names of the rules that have a folder. Returns a negative errno, or 0. */
int stored_rules_scan(const char *output, struct string_list *rules);
/* Adds the captures of one, in the order of their names. */
void stored_captures_scan_rule(const char *output, const char *rule, struct stored_captures *files);
/* Finds the captures of every rule, present or past, oldest first. */
void stored_captures_scan(const char *output, struct stored_captures *files);
void stored_captures_free(struct stored_captures *files);
