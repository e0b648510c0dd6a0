/* The blobs of the JVM's code cache: compiled methods (nmethods), stubs and the interpreter. */
#pragma once

#include "arch/text.h"
#include "symbol/runtime/jvm/vm.h"

#define BLOB_NAME_BYTES 64

struct code_blob {
	struct remote_object object;
	char name[BLOB_NAME_BYTES];
	struct range code;
	int64_t frame_size; /* in bytes; not positive if it has no fixed size */

	/* Of an nmethod; else zero. */
	uint64_t method;
	uint64_t entry;
	uint64_t osr_entry;
	/* In a frame that is to be deoptimised, one of these replaces the return address. */
	uint64_t deopt_handlers[2];
	int32_t original_pc; /* where that then is, from SP */
	struct bytes pcs;
	struct bytes scopes;
	struct bytes metadata;

	uint8_t data[]; /* a copy of the blob, and of its tables */
};

/* The blob around ADDRESS, as read after TIME; or NULL. */
struct code_blob *jvm_blob(struct jvm *jvm, uint64_t address, uint64_t time);
void blob_text(const struct code_blob *blob, struct text *text);
/* Where in `scopes` the compiler recorded which methods are active at PC, or 0. */
uint32_t blob_scope_at(const struct jvm *jvm, const struct code_blob *blob, uint64_t pc);
