/* From a frame of V8's generated code, or of its builtins, to its name and its caller. */
#pragma once

#include "symbol/runtime/frame.h"
#include "symbol/runtime/node/heap.h"

bool node_unwind(struct node *node, struct generated_frame *frame);
