/* A value of a condition, a label or a key: parsed, but not yet tied to a probe. */
#pragma once

#include "rule/reader.h"

#define MAX_TYPED_LOADS 4

struct number_type {
	uint8_t size; /* 0 if none was given */
	bool is_signed;
};

/* In the order in which it is worked out. */
struct expression {
	char name[512];
	bool is_variable;   /* @NAME, whatever else has that name */
	bool takes_address; /* &NAME */
	uint8_t load_count;
	int64_t offsets[MAX_TYPED_LOADS + 1]; /* added before each load, and after the last */
	struct number_type type;
	bool as_text;
	struct text_span span;
};

int expression_read(struct expression_reader *reader, struct expression *value);
/* Whether what comes next is a cast, and not a group. */
bool expression_is_next_in_parentheses(const struct expression_reader *reader);
/* All of TEXT. */
int expression_parse(const char *text, struct expression *expression, struct error *error);

/* Whether it starts from the probe's own value NAME. */
bool expression_reads(const struct expression *expression, const char *name);
/* Whether it starts from what no probe in user code offers, so that it must be a variable. */
bool expression_needs_variable(const struct expression *expression);
