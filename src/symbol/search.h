/* Sorting and searching vectors whose items begin with a 64-bit member named start. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/order.h"

/* How many items of the sorted VEC start at or below ADDRESS. */
#define count_starting_by(vec, address)                                                            \
	({                                                                                         \
		size_t low_ = 0;                                                                   \
		for (size_t high_ = (vec)->count; low_ < high_;) {                                 \
			const size_t middle_ = (low_ + high_) / 2;                                 \
			if ((vec)->items[middle_].start <= (address))                              \
				low_ = middle_ + 1;                                                \
			else                                                                       \
				high_ = middle_;                                                   \
		}                                                                                  \
		low_;                                                                              \
	})

static inline int compare_starts(const void *a, const void *b)
{
	return order(*(const uint64_t *)a, *(const uint64_t *)b);
}

#define sort_by_start(vec)                                                                         \
	do {                                                                                       \
		_Static_assert(!offsetof(__typeof__(*(vec)->items), start), "start comes first");  \
		vec_sort(vec, compare_starts);                                                     \
	} while (0)
