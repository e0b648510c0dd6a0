/* Conditions, parsed but not yet tied to a probe's values. */
#pragma once

#include "abi.h"
#include "base/vec.h"
#include "rule/expression.h"

#define MAX_EXPRESSION_LENGTH 1024

struct predicate {
	struct expression value;
	enum pg_compare compare;
	bool is_text;
	bool is_negative; /* NUMBER was typed with a minus, and is not just large */
	int64_t number;
	char text[PG_TEXT_SIZE]; /* or, with PG_MATCHES, a pattern */
	uint8_t if_true;	 /* as in struct pg_term */
	uint8_t if_false;
};

struct condition {
	char *text;
	VEC(struct predicate) predicates;
};

int condition_parse(const char *text, struct condition **condition, struct error *error);
void condition_free(struct condition *condition);
