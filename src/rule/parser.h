/* The words of conditions and labels: values, numbers and quoted text. */
#pragma once

#include "rule/expression.h"

struct parser {
	const char *text;
	const char *at;
	struct error *error;

	/* For a condition. */
	unsigned int depth;
	struct condition *condition;
};

/* Skips spaces, and returns the next character. */
char parser_peek(struct parser *parser);
/* Moves past TOKEN if it is next. */
bool parser_accept(struct parser *parser, const char *token);

/* Both return -EINVAL. The first underlines the next word, the second what was read since START. */
int parser_fail(struct parser *parser, const char *message);
int parser_fail_from(struct parser *parser, const char *start, const char *message);

int parse_value(struct parser *parser, struct expression *value);
/* Both fill in what COMPARISON compares with. A literal is a number or quoted text. */
int parse_number(struct parser *parser, struct comparison *comparison);
int parse_literal(struct parser *parser, struct comparison *comparison);
