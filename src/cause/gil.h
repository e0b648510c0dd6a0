/*
 * Who held Python's GIL during a wait that nobody ended. A waiter's timer makes it ask for the
 * lock, and a holder on another CPU lets go before the waiter is asleep again.
 */
#pragma once

#include "cause/timeline.h"

/* The thread of WAITER's process that was seen running Python in SPAN. False if none was. */
bool gil_holder(struct history *history, const struct thread *waiter, struct interval span,
		struct witness *holder);
