/*
 * One running Node, and the objects in V8's heap. An object is given by its tagged pointer, which
 * may be stale: the collector moves objects, so nothing is taken for granted but its type.
 */
#pragma once

#include "symbol/runtime/node/layout.h"
#include "symbol/runtime/objects.h"
#include "symbol/runtime/remote.h"

#define MAX_ISOLATES 16
#define HEAP_OBJECT_TAG 1
#define WEAK_TAG 2

enum node_object {
	NODE_SCRIPT,
	NODE_FUNCTION,
	NODE_CODE,
};

/* The main thread has one, and so has each worker. */
struct isolate {
	uint64_t roots;
	uint64_t script_list; /* the root that holds it, or 0 */
	uint64_t used_at;
	int64_t dead_scripts;
	int32_t newest_script;
	int32_t settled_script; /* the newest from before the latest collections of scripts */
	uint64_t unloaded_at;	/* when one was last seen to have been collected */
	uint64_t indexed_at;
	uint64_t next_index_at;
};

struct node {
	struct runtime common;
	const struct node_build *build;
	const struct v8_layout *layout;
	struct module *module;
	struct resolved_site *unnamed;
	struct object_cache objects;

	struct isolate isolates[MAX_ISOLATES];
	struct isolate *isolate; /* of the latest stack */
	uint64_t any_map;	 /* readable while the process lives */
	uint64_t instructions_map;
	struct map owners; /* of bytecode: what its SharedFunctionInfo was last seen to be */
};

static inline bool is_smi(uint64_t value)
{
	return !(value & HEAP_OBJECT_TAG);
}

static inline int32_t smi_value(uint64_t value)
{
	return (int32_t)(value >> 32);
}

static inline uint64_t heap_field(const struct node *node, uint64_t object, int64_t offset)
{
	return remote_word(&node->common, object - HEAP_OBJECT_TAG + offset);
}

/* -1 if it is no object. */
int heap_type(const struct node *node, uint64_t object);
/* Of any array of words. A weak reference is made a plain one. 0 if INDEX is out of bounds. */
uint64_t heap_element(const struct node *node, uint64_t array, int64_t index);
/* Copies a ByteArray, for the caller to free. Empty if it is too large or cannot be read. */
struct bytes heap_bytes(const struct node *node, uint64_t array);

static inline void cleanup_bytes(struct bytes *bytes)
{
	free((void *)bytes->data);
}

/* Up to LIMIT of a string's UTF-16 units, for the caller to free; NULL if it is no string. */
uint16_t *heap_string_units(const struct node *node, uint64_t string, size_t limit, size_t *count);
/* A name in UTF-8, for the caller to free; NULL if it is empty or no string. */
char *heap_name(const struct node *node, uint64_t string);

static inline bool node_has_gone(const struct node *node)
{
	return node->any_map && !heap_field(node, node->any_map, 0);
}
