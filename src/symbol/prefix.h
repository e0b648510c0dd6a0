/* Tells names apart by how they start. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* PREFIXES ends with NULL, and holds no empty one. */
static inline bool starts_with_any(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (*text == **prefixes && !strncmp(text, *prefixes, strlen(*prefixes)))
			return true;
	return false;
}

#define starts_with(text, ...) starts_with_any(text, (const char *const[]){__VA_ARGS__, NULL})
