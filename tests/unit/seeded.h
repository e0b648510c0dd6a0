/* Repeatable random numbers for property tests, and cmocka with what it must follow. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#define UNUSED __attribute__((unused))

static unsigned short random_state[3];

static inline void random_seed(unsigned short seed)
{
	random_state[0] = random_state[1] = random_state[2] = seed;
}

static inline uint64_t random_below(uint64_t bound)
{
	const uint64_t high = nrand48(random_state);

	return bound ? (high << 31 | nrand48(random_state)) % bound : 0;
}
