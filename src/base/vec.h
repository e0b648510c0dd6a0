/* Typed growable arrays, and sorting and searching them. A zeroed one is empty. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

#define VEC(type)                                                                                  \
	struct {                                                                                   \
		type *items; /* NOLINT(bugprone-macro-parentheses) */                              \
		size_t count;                                                                      \
		size_t capacity;                                                                   \
	}

/* Appends a value; a compound literal may follow without extra parentheses. */
#define vec_push(vec, ...)                                                                         \
	do {                                                                                       \
		__typeof__(vec) vec_ = (vec);                                                      \
		const __typeof__(*vec_->items) item_ = (__VA_ARGS__);                              \
		if (vec_->count == vec_->capacity) {                                               \
			vec_->capacity = vec_->capacity ? vec_->capacity * 2 : 8;                  \
			vec_->items = xrealloc(vec_->items, vec_->capacity, sizeof(item_));        \
		}                                                                                  \
		vec_->items[vec_->count++] = item_;                                                \
	} while (0)

#define vec_free(vec)                                                                              \
	do {                                                                                       \
		free((vec)->items);                                                                \
		(vec)->items = NULL;                                                               \
		(vec)->count = (vec)->capacity = 0;                                                \
	} while (0)

/* Declares ITEM, a pointer to each element in turn. */
#define vec_for_each(item, vec)                                                                    \
	for (__typeof__(*(vec)->items) *item =                                                     \
		     (vec)->items; /* NOLINT(bugprone-macro-parentheses) */                        \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

/* -1, 0 or 1, as a qsort() comparison returns; chain keys with ?: */
#define order(a, b) (((a) > (b)) - ((a) < (b)))

#define vec_sort(vec, compare)                                                                     \
	do {                                                                                       \
		if ((vec)->count)                                                                  \
			qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare);         \
	} while (0)

/*
 * For items that begin with a 64-bit member named start: how many of the sorted VEC
 * start at or below ADDRESS.
 */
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
