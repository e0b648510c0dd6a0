/* Where the time, or an event, went; and how that differs from typical windows. */
#pragma once

#include "report/common/causes.h"
#include "report/text/screen.h"

void print_causes(const struct screen *screen);
void print_baseline(const struct screen *screen);
/* A cause's callers, on about LINES lines. */
void print_chains(const struct screen *screen, const struct cause *cause,
		  const struct causes *peers, size_t indent, size_t lines);
