/* capstone for x86-64. It fills and sorts global tables as it goes, so one thread has it at a time.
 */
#pragma once

#include <capstone.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_INSTRUCTION_SIZE 15

struct disassembler {
	csh handle;
	cs_insn *instruction; /* with details, for cs_disasm_iter() to fill */
};

/* Waits until no other is open. After a failure there is nothing to close. */
bool disassembler_open(struct disassembler *disassembler);
void disassembler_close(struct disassembler *disassembler);

/*
 * The length of a VEX or EVEX instruction, or 0 for any other. capstone 4 lacks many of these,
 * which glibc's string functions use, but none jumps, and the encoding alone gives the length.
 */
size_t x86_vector_length(const uint8_t bytes[MAX_INSTRUCTION_SIZE]);
