/* Reads the text of a condition or a value, and shows where it is wrong. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

/* Bytes of the text that an expression came from. */
struct text_span {
	size_t start;
	size_t length;
};

struct expression_reader {
	const char *text;
	const char *at;
	struct error *error;
};

/* Skips spaces, and returns the next character. */
char reader_peek(struct expression_reader *reader);
bool reader_accept(struct expression_reader *reader, const char *token);
void reader_skip_word(struct expression_reader *reader);
/* Sets *IS_NEGATIVE if it was typed with a minus, and is not just large. */
int reader_number(struct expression_reader *reader, int64_t *number, bool *is_negative);
/* Sets *TEXT, which the caller frees. A PATTERN keeps the escapes that are a pattern's. */
int reader_quotation(struct expression_reader *reader, bool is_pattern, char **text);

/* These return -EINVAL. The first blames the next word, and the second what was read since START.
 */
int reader_fail(struct expression_reader *reader, const char *message);
int reader_fail_from(struct expression_reader *reader, const char *start, const char *message);
/* Adds two lines to the message: TEXT, and marks under SPAN. */
int error_underline(struct error *error, const char *text, struct text_span span);
