/* An address in a compiled Java method: the methods that are inlined there, and its frame. */
#pragma once

#include "symbol/runtime/jvm/blob.h"

/*
 * PC is EXACT, or a return address. NULL if it cannot be that, or the method cannot be read. The
 * site has an unwind rule only where the frame is being set up or taken down.
 */
const struct resolved_site *jvm_compiled_site(struct jvm *jvm, struct code_blob *blob, uint64_t pc,
					      bool exact, uint64_t time);
