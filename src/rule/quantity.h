/* Numbers as users type them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* yes or no, true or false, on or off, 1 or 0. */
int parse_flag(const char *text, bool *is_yes, struct error *error);
/* A whole decimal number from MIN to MAX. */
int parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count, struct error *error);
/* With a unit: "500MiB", "1.5 GB". */
int parse_size(const char *text, uint64_t *bytes, struct error *error);
/* "2" or "2%", above 0 and up to 100; "none" is 0. */
int parse_percent(const char *text, double *percent, struct error *error);
/* With a unit, unless it is 0: "500us", "1m30s". */
int parse_duration(const char *text, uint64_t *ns, struct error *error);
/* The shortest exact spelling that parse_duration() reads back. */
char *spell_duration(uint64_t ns);
