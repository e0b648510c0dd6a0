/* The config file's syntax: sections, keys and values, each with its line. */
#pragma once

#include "base/error.h"

#define INI_FILE_MAX_LINE 16384
#define INI_FILE_MAX_BYTES (1 << 20)

/* A callback that fails ends the reading, and its message gets the file and the line. */
struct ini_visitor {
	int (*section)(struct ini_visitor *visitor, const char *title, struct error *error);
	/* KEY is in lower case, with dashes. VALUE is as typed, less its comment; or NULL. */
	int (*entry)(struct ini_visitor *visitor, const char *key, const char *value,
		     struct error *error);
	int line; /* that is being read */
};

int ini_file_read(const char *path, struct ini_visitor *visitor, struct error *error);
