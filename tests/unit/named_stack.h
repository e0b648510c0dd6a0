/* What the symbolizer's tests share: assertions on named stacks. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "os/clock.h"
#include "base/memory.h"
#include "symbol/symbolizer.h"

#ifdef __clang__
#define NOT_INLINED __attribute__((noinline))
#else
#define NOT_INLINED __attribute__((noipa))
#endif

struct folded {
	char text[32768];
};

/* "leaf;...;root;", inlined frames included, and "CUT" after it if so. Releases STACK. */
static inline struct folded fold(struct stack *stack)
{
	struct folded folded = {{0}};
	auto_fclose FILE *text = fmemopen(folded.text, sizeof(folded.text) - 1, "w");

	for (size_t i = 0; i < stack->count; i++)
		for (size_t j = 0; j < stack->locations[i]->frame_count; j++)
			fprintf(text, "%s;", stack->locations[i]->frames[j].function);
	fputs(stack->cut ? "CUT" : "", text);
	fflush(text);
	stack_release(stack);
	return folded;
}

#define assert_holds(text, part)                                                                   \
	do {                                                                                       \
		if (!strstr(text, part))                                                           \
			fail_msg("no \"%s\" in \"%s\"", part, text);                               \
	} while (0)

#define assert_lacks(text, part)                                                                   \
	do {                                                                                       \
		if (strstr(text, part))                                                            \
			fail_msg("\"%s\" in \"%s\"", part, text);                                  \
	} while (0)
