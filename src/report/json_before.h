/* The JSON report's `before`. */
#pragma once

#include "report/common/selection.h"

/* Writes the member and its comma, if the selection is with_before. */
void json_put_before(const struct selection *selection, FILE *out);
