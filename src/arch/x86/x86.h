/* What the files of this folder share. */
#pragma once

#include "arch/instruction.h"

// clang-format off
enum x86_register {
	AX, DX, CX, BX, SI, DI, BP, SP, R8, R9, R10, R11, R12, R13, R14, R15, IP, FLAGS,
};
// clang-format on

/* From any of its names, such as "eax", or NO_REGISTER. SIZE gets the bytes that the name covers.
 */
int x86_register_named(const char *name, unsigned int *size);
bool x86_is_high_byte(const char *name);

/*
 * The length of a VEX or EVEX instruction, or 0 for any other. capstone 4 lacks many of these,
 * which glibc's string functions use, but none jumps, and the encoding alone gives the length.
 */
size_t x86_vector_length(const uint8_t bytes[MAX_INSTRUCTION_BYTES]);
/* Of the instruction that is the whole of BYTES. */
enum probing x86_probing(const uint8_t *bytes, size_t size, bool has_shadow_stack);
