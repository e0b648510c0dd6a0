/* Takes the sightings of goroutines out of the stacks that they came with. */
#pragma once

#include "cause/history.h"
#include "runtime/go.h"

/* Adds those that came with RECORD, each as a wait of the goroutine's own. */
void goroutines_add_sightings(struct history *history, const struct record *record);
/* The same for one that the loader has made at the end of WINDOW. SAVED has its callers after it.
 */
void goroutines_add_last_sighting(struct history *history, const struct window *window,
				  const struct pg_saved_goroutine *saved);
