/* Java methods: their names, and the lines of their bytecodes. */
#pragma once

#include "symbol/runtime/jvm/vm.h"

#define NO_BYTECODE UINT32_MAX

struct java_method {
	struct remote_object object;
	struct range bytecodes; /* empty if it is native */
	const char *name;
	const char *file; /* empty if the class does not say */
	struct bytes lines;
	uint8_t data[];
};

/* The method at ADDRESS, as read after TIME; or NULL. */
struct java_method *jvm_method(struct jvm *jvm, uint64_t address, uint64_t time);
/* INDEX is that of a bytecode, or NO_BYTECODE. The strings are the caller's. */
struct frame jvm_method_frame(const struct jvm *jvm, const struct java_method *method,
			      uint32_t index);
