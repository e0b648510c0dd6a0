/* User registers, from the kernel's orders to DWARF's. Particular to x86-64. */
#pragma once

#include <stdint.h>

#include "model/stack.h"

/* The value of perf_event_attr.sample_regs_user. */
uint64_t sampled_registers(void);
void registers_from_sample(const uint64_t sampled[REGISTER_COUNT], uint64_t out[REGISTER_COUNT]);
void registers_from_pt_regs(const __u64 *pt_regs, uint64_t out[REGISTER_COUNT]);
/* Which argument of a call is in the register at this offset of pt_regs, or -1. */
int argument_in_register(unsigned int offset);
