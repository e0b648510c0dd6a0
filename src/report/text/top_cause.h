/* The gist of a capture, for the summary that ends a recording. */
#pragma once

#include "base/error.h"

/*
 * Where most of the kept windows' time went, and what casts doubt on that, in a few lines of safe
 * text with no final newline, for the caller to free; NULL if there is nothing to say. A large
 * capture is judged by a part.
 */
int report_top_cause(const char *path, char **text, struct error *error);
