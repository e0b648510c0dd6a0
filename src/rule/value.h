/* Values as people type and paste them: in quotes of any style, and with any kind of space. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* The size of the quotation mark, straight or curly, that TEXT starts with; or 0. */
size_t quote_size(const char *text);
/* The size of the mark at AT if it closes the one at OPENING; or 0. */
size_t closing_quote_size(const char *opening, const char *at);
/*
 * Returns what follows the character at AT in TEXT, or the whole quotation if one opens there; NULL
 * if that is never closed. An apostrophe within a word, as in bob's or T<'a>, opens none.
 */
const char *skip_character_or_quotation(const char *text, const char *at);

/* A copy in which, outside quotes and names, spaces are ASCII ones and nothing is invisible. */
char *copy_with_plain_spaces(const char *text);
/* A copy of the first LENGTH bytes, without the spaces around them. */
char *copy_trimmed(const char *text, size_t length);

/* What TYPED means: with plain spaces, trimmed, and without quotes around the whole. */
int value_read(const char *typed, char **value, struct error *error);
/* Refuses a path that only a shell would understand. */
int value_check_path(const char *path, struct error *error);
