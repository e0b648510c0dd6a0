/* Which of a stack's functions a reader looks for, and which only carry the call. */
#pragma once

#include "report/common/selection.h"

/* FILE may be NULL. */
enum function_kind function_kind_of(const char *name, const char *file,
				    const struct report_module *module, enum frame_role role);

/* Appends the outline of PATH to the selection's path_functions, unless it is the whole path. */
struct outline outline_make(struct selection *selection, uint32_t path);

/* NULL if the outline is empty. */
static inline const uint32_t *outline_functions(const struct selection *selection, uint32_t path)
{
	const struct index_span span = selection->paths.items[path].outline.functions;

	return span.count ? selection->path_functions.items + span.first : NULL;
}

/*
 * Of COUNT functions, outermost first, the index of the one that says best where the program is:
 * the innermost of its own, or else the call into a library, or else the innermost of all.
 */
uint32_t telling_function(const struct selection *selection, const uint32_t *functions,
			  uint32_t count);
