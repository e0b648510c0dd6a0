/* What libelsewhere.so offers. */
#pragma once

#include "workload.h"

#ifdef __aarch64__
#define SAVED_REGISTERS 12
#else
#define SAVED_REGISTERS 6
#endif

/* Saves its registers on this stack, whose top goes to FROM, and restores those on TO. */
void switch_stack(void **from, void *to);
long work_elsewhere(long ns);
long serve(long id);
