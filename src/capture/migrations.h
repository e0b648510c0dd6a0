/* How a capture of an earlier version is read as one of the present version. */
#pragma once

#include <stdint.h>

/*
 * SQL for a capture of VERSION, from 1 up to the present one. It only makes temporary views, which
 * hide the tables of the same names, so the file is never written.
 */
const char *capture_migration(uint32_t version);
