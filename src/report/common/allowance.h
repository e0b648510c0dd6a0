/* The memory that one report may take, which grows with its captures, up to a limit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A zeroed one is new. */
struct allowance {
	uint64_t capture_bytes;
	uint64_t used;
};

uint64_t allowance_limit(const struct allowance *allowance);
/* Counts BYTES as used. Returns false if that is over the limit. */
bool allowance_take(struct allowance *allowance, uint64_t bytes);
/* Says that WHAT needs more than the limit. */
int allowance_refuse(const struct allowance *allowance, const char *what, struct error *error);
