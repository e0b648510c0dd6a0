/* capstone. It fills and sorts global tables as it goes, so one thread has it at a time. */
#pragma once

/* capstone 5 has an enum with the tag of the kernel's struct. */
#define bpf_insn cs_bpf_insn
#include <capstone.h>
#undef bpf_insn
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct disassembler {
	csh handle;
	cs_insn *instruction; /* the last one decoded, with details */
};

/* Waits until no other thread has it. After a NULL there is nothing to unlock. */
struct disassembler *disassembler_lock(void);
void disassembler_unlock(void);
/* Returns the length of the first instruction in BYTES, or 0 if it is not known. */
size_t disassembler_decode(struct disassembler *disassembler, const uint8_t *bytes, size_t size,
			   uint64_t address);
