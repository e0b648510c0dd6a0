/* What an isolate's list of scripts tells: whether any was collected, and who owns a bytecode. */
#pragma once

#include "symbol/runtime/node/heap.h"

/* Makes the isolate whose roots are at ROOTS the current one. */
void node_enter_isolate(struct node *node, uint64_t roots, uint64_t time);
void node_watch_unloading(struct node *node, struct isolate *isolate);
/* As objects_add(), for what has just been read. SCRIPT is its script's id, or INT32_MAX. */
struct remote_object *node_add_object(struct node *node, struct remote_object *object,
				      int32_t script);

int32_t script_id(const struct node *node, uint64_t script);
/* Of a SharedFunctionInfo; 0 for a builtin, or a function that has not been compiled. */
uint64_t shared_bytecode(const struct node *node, uint64_t shared);

void node_note_owner(struct node *node, uint64_t bytecode, uint64_t shared);
/*
 * Bytecode does not point to its function, so this lists those of all scripts in `owners`. False if
 * it did not, since it has done so after TIME, or has lately taken too long.
 */
bool node_index_owners(struct node *node, uint64_t time);
