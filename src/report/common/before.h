/* What ran before the windows opened, for the formats that explain it. */
#pragma once

#include "report/common/causes.h"

/* The longest --before among the captures; 0 if none has a history. */
uint64_t before_length(const struct selection *selection);
/* The selection's `before`, merged by function as a window's running time is. */
struct causes causes_before(const struct selection *selection);

/* Each is a sentence for the caller to free, or NULL. That a history is there, but not asked for:
 */
char *before_hint(const struct selection *selection);
/* What is missing of one that was: */
char *before_warning(const struct selection *selection);
