/* Where a rule's requests were served, and the traffic that could not be made into requests. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi.h"
#include "protocol/protocol.h"

#define MAX_LISTED_LISTENERS 32

struct listener {
	char address[PG_ADDRESS_SIZE]; /* any bytes */
	bool inferred;		       /* some requests there were paired by alternation alone */
};

struct traffic {
	struct listener listeners[MAX_LISTED_LISTENERS];
	size_t listener_count;
	uint64_t unpaired[UNPAIRED_COUNT]; /* connections */
};

struct unpaired_info {
	const char *kind;
	const char *advice; /* what it was, and which rule to use instead */
};

extern const struct unpaired_info unpaired_info[UNPAIRED_COUNT];
