/* The table of a rule's options, with what each one does to a rule. */
#pragma once

#include "rule/rule.h"

#define DEFAULT_STACK_BYTES 16384

enum storage {
	STORE_BY_FUNCTION,
	STORE_NOTHING, /* a flag: rule_finish() acts on the setting */
	STORE_DURATION,
	STORE_PATH,
};

struct option_row {
	struct rule_option option;
	enum storage storage;
	int (*set)(struct rule *rule, const char *value, struct error *error);
	size_t offset; /* in struct rule, of a duration or a path */
};

/* In --help order; NULL past the last. */
const struct option_row *option_row_at(size_t index);
