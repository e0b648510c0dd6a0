/* Strings: making untrusted ones safe to show, matching them, and lists of them. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/vec.h"

/*
 * A copy of TEXT that is valid UTF-8 on one line, and cannot steer a terminal or reorder what
 * surrounds it. Control and direction characters and stray bytes become \n, \t, \r or \xNN, as do
 * the ASCII characters in ALSO, which may be NULL. Escaping twice changes nothing more.
 */
char *text_escape(const char *text, const char *also);

/* A copy in which only stray bytes are escaped, for formats that quote the rest themselves. */
char *text_utf8(const char *text);

/* The terminal columns that escaped TEXT takes. */
size_t text_width(const char *text);

/* A copy of escaped TEXT within COLUMNS, at least 3; it ends in "..." if it was cut. */
char *text_fit(const char *text, size_t columns);

/* A copy of TEXT as one word of a shell, quoted only if it has to be. */
char *shell_quote(const char *text);

/* PATTERNS, which are a shell's, ends with NULL. */
bool matches_any(const char *const *patterns, const char *name);

/* PREFIXES ends with NULL, and holds no empty one. */
static inline bool starts_with_any(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (*text == **prefixes && !strncmp(text, *prefixes, strlen(*prefixes)))
			return true;
	return false;
}

#define starts_with(text, ...) starts_with_any(text, (const char *const[]){__VA_ARGS__, NULL})

/* It owns its strings. A zeroed one is empty. */
struct string_list {
	VEC(char *) all;
};

bool string_list_has(const struct string_list *list, const char *text);
void string_list_free(struct string_list *list);
