/* The words that a capture, and so each report, uses for enums and dates. */
#pragma once

#include "abi.h"
#include "model/stack.h"

const char *capture_scope_name(enum pg_scope scope);
const char *capture_end_name(enum pg_end end);
const char *capture_module_kind_name(enum module_kind kind);
/* NULL for CUT_NONE. */
const char *capture_cut_name(enum cut_cause cause);

/* Each gives the enum's value, or -1 for NULL or an unknown word. */
int capture_scope_named(const char *name);
int capture_end_named(const char *name);
int capture_module_kind_named(const char *name);
/* CUT_NONE for NULL or an unknown word. */
enum cut_cause capture_cut_named(const char *name);

/* "2026-01-31T12:00:00.000000Z", from nanoseconds since 1970. */
void capture_format_time(uint64_t realtime, char text[static 32]);
