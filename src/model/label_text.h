/* A label as BPF sends it, made into text. */
#pragma once

#include <stddef.h>

#include "records.h"

/* Only the first SIZE bytes of LABELLED arrived. Leaves the label in its `text`; or gives NULL. */
const char *label_text(struct pg_labelled_window *labelled, size_t size);
