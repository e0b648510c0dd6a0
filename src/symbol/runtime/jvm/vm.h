/* One running JVM: what was read of it at the start, and what has been read of its code since. */
#pragma once

#include "symbol/runtime/jvm/layout.h"
#include "symbol/runtime/objects.h"
#include "symbol/runtime/remote.h"

#define MAX_CODE_HEAPS 4

enum jvm_object {
	JVM_BLOB,
	JVM_METHOD,
};

struct code_heap {
	struct range memory;
	uint64_t segment_map;
	unsigned int segment_shift;
};

/* A piece of the interpreter that sets up a method's frame. */
struct method_entry {
	uint64_t start;
	uint64_t end;
	uint64_t frame_set_at;
};

struct jvm {
	struct runtime common;
	unsigned int version;
	uint64_t tried_at; /* to read the layout */
	bool is_ready;

	struct hotspot_layout layout;
	struct range code;
	struct code_heap heaps[MAX_CODE_HEAPS];
	uint64_t call_stub_return;
	bool is_unpacking; /* the walk is among the frames that a deoptimisation is making */
	bool keeps_frame_pointers;
	/* These are empty until the interpreter is first seen to run. */
	struct range interpreter;
	VEC(struct method_entry) entries;

	uint64_t unloaded_counter; /* its address, or 0 */
	uint64_t unloaded_classes;
	uint64_t unloaded_at; /* when that was last seen to change */

	struct module *module;
	struct object_cache objects;
};

/* False until the JVM has started, and can be read. TIME is that of a sample. */
bool jvm_is_ready(struct jvm *jvm, uint64_t time);
bool jvm_has_gone(const struct jvm *jvm);
void jvm_watch_unloading(struct jvm *jvm);
/* As objects_add(), for what has just been read. */
struct remote_object *jvm_add_object(struct jvm *jvm, struct remote_object *object);

/* Takes a number off a stream in the JVM's compressed form. */
uint32_t jvm_next_number(const struct jvm *jvm, struct bytes *stream);
