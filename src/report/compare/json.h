/* The members that --compare adds to the JSON. */
#pragma once

#include <jansson.h>

#include "report/format.h"

/* Each is null without --compare. */
json_t *changes_json(const struct report *report);
json_t *compared_json(const struct report *report);
