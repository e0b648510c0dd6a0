/* The entries of the JSON report that also stand alone, as lines. */
#pragma once

#include <jansson.h>

#include "report/common/causes.h"

/* An entry of `kept`, but for its `cause`. */
json_t *json_of_window(const struct selection *selection, const struct report_window *window,
		       uint64_t throttled_ns);
/* An entry of `causes`, in which so many WINDOWS had time. */
json_t *json_of_cause(const struct selection *selection, const struct cause *cause,
		      uint64_t windows);
/* Writes VALUE on one line that cannot steer a terminal, and frees it. */
void json_put(json_t *value, FILE *out);
