/* From a function's name to its code in one file. */
#pragma once

#include "base/error.h"
#include "base/nearest.h"
#include "elf/binary.h"

/* What a compiler made of a function, from the least change to the most. */
enum copy_kind {
	COPY_NONE,
	COPY_RENAMED,
	COPY_ALTERED, /* its arguments and its value may differ from the source's */
	COPY_PART,    /* likewise, and it lacks the start, which callers do themselves */
};

struct function {
	struct range code; /* empty, but for its start, when nothing gives a size */
	struct range cold; /* its .cold part, if a symbol names one */
	const char *symbol;
	enum copy_kind copy;
	bool is_ifunc; /* CODE is the resolver */
};

struct functions {
	VEC(struct function) all;
};

/* NAME is a symbol, perhaps with @VERSION, or a demangled name, perhaps with parameters. */
bool binary_has_function(struct binary *binary, const char *name);
/* With every copy that the compiler made. Refuses a name that fits several overloads, and lists
 * them. */
int functions_find(struct binary *binary, const char *name, struct functions *found,
		   struct error *error);
void functions_free(struct functions *functions);
void functions_offer(struct binary *binary, struct nearest *nearest);

/* The name by which users know SYMBOL: demangled, and without its version. */
char *function_name(const struct symbol *symbol, bool with_parameters);
bool is_cold_part(const char *symbol);
/* The name of an unrelated function that has the same code, as after the linker folds them; or
 * NULL. */
char *function_folded_with(struct binary *binary, const struct function *function);
/* Outside Go, only in its own unit, and false also where no debug data can tell. */
bool has_inlined_calls(struct binary *binary, const struct function *function);

static inline bool function_holds(const struct function *function, uint64_t address)
{
	return range_holds(function->code, address) || range_holds(function->cold, address);
}
