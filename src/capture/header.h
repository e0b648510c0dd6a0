/* The start of every SQLite file. Numbers are big-endian. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "capture/schema.h"

struct database_header {
	char magic[16];
	uint16_t page_size;
	uint8_t write_version; /* 2 with a write-ahead log */
	uint8_t unused[9];
	uint32_t page_count;
	uint8_t unused_too[28];
	uint32_t user_version;
	uint32_t vacuum_mode;
	uint32_t application_id;
};

static inline bool is_database_header(const struct database_header *header)
{
	return !memcmp(header->magic, "SQLite format 3", sizeof(header->magic));
}

static inline bool is_capture_header(const struct database_header *header)
{
	return is_database_header(header) &&
	       be32toh(header->application_id) == CAPTURE_APPLICATION_ID;
}
