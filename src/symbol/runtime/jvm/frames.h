/* From a frame of the JVM's generated code to its name and its caller. */
#pragma once

#include "symbol/runtime/frame.h"
#include "symbol/runtime/jvm/vm.h"

bool jvm_unwind(struct jvm *jvm, struct generated_frame *frame);
