/* Who holds a mutex of the GNU C library in another process. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * WAITER is asleep on the futex at ADDRESS. Returns the thread of its process that holds it, or 0
 * if it is no such mutex.
 */
pid_t mutex_holder(pid_t waiter, uint64_t address);
