/* Keeps BPF's table of the files that hold a rule's variables. */
#pragma once

#include "attach/context.h"
#include "base/error.h"

/* Replaces the homes of the EARLIER plan, which may be NULL. */
int homes_adopt(const struct attach_context *context, const struct plan *plan,
		const struct plan *earlier, struct error *error);
