/* Which captures are of one rule: those whose name and triggers match. */
#pragma once

#include "capture/reader.h"

struct rule_identity {
	char *name;	/* or NULL */
	char *triggers; /* "--on A --off B" */
	uint64_t key;	/* of both, whatever the triggers' order */
	bool has_user_programs;
};

/* COMMAND is the rule as a command line. */
struct rule_identity rule_identity_of(const char *name, const char *command);
struct rule_identity rule_identity_read(struct capture_reader *reader);
void rule_identity_free(struct rule_identity *identity);
/* Whether `--rule WANTED` means it. */
bool rule_is_called(const struct rule_identity *identity, const char *wanted);
