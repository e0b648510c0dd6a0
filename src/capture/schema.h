/* What identifies a capture, and how an empty one is made. */
#pragma once

#include <sqlite3.h>

#include "capture/writer.h"

#define CAPTURE_APPLICATION_ID 0x50676174 /* "Pgat" */
#define CAPTURE_VERSION 2		  /* docs/capture.md says what the earlier ones lack */
/* SQLite opens no path over 512 bytes, and a capture's side files have suffixes. */
#define CAPTURE_MAX_PATH 500
#define LONG_PATH_ERROR "its full path is over 500 bytes, which is too long for SQLite"

/* The bytes of a capture that holds only its settings, for sqlite3_free(); NULL after a failure. */
unsigned char *schema_image(const struct capture_settings *settings, size_t *size,
			    struct error *error);
