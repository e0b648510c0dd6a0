/* Conditions and labels, parsed but not yet tied to a probe's values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi.h"
#include "base/error.h"
#include "base/vec.h"

#define MAX_EXPRESSION_LENGTH 1024

/* Bytes of the text that an expression came from. */
struct text_span {
	size_t start;
	size_t length;
};

/* A value at a probe: NAME or str(NAME). */
struct expression {
	char name[64];
	bool as_text;
	struct text_span span;
};

struct comparison {
	struct expression value;
	enum pg_compare compare;
	bool is_text;
	bool is_negative; /* NUMBER was typed with a minus, and is not just large */
	int64_t number;
	char text[PG_TEXT_SIZE];
	uint8_t if_true; /* as in struct pg_term */
	uint8_t if_false;
};

struct condition {
	char *text;
	VEC(struct comparison) comparisons;
};

int condition_parse(const char *text, struct condition **condition, struct error *error);
void condition_free(struct condition *condition);
int expression_parse(const char *text, struct expression *expression, struct error *error);

/* Adds two lines to the message: TEXT, and marks under SPAN. Returns -EINVAL. */
int error_underline(struct error *error, const char *text, struct text_span span);
