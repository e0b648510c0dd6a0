/* All that unwinding and naming know of x86-64, beside the register numbers in base/stack.h. */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define WORD_BYTES 8ULL
#define PAGE_BYTES 4096
/* With the state of the widest vector and matrix registers. */
#define MAX_SIGNAL_FRAME_BYTES 16384
/* A frame pointer points to the caller's frame pointer, and the return address follows. */
#define FRAME_RECORD_BYTES (2 * WORD_BYTES)

/* The "[uprobes]" page is divided into slots. The first holds the return trampoline. */
#define UPROBE_PAGE_BYTES 4096
#define UPROBE_SLOT_BYTES 128
/* The trampoline that makes a system call saves three registers around it. */
#define TRAMPOLINE_SAVED_BYTES (3 * WORD_BYTES)
#define BREAKPOINT_BYTES 1
#define RELATIVE_RELOCATION R_X86_64_RELATIVE

#define KERNEL_BREAKPOINT_ENTRY "asm_exc_int3"
#define KERNEL_EXCEPTION_ENTRIES "asm_exc_"
#define KERNEL_INTERRUPT_ENTRIES                                                                   \
	"asm_sysvec_", "asm_common_interrupt", "asm_spurious_interrupt", "asm_fred_entrypoint_",   \
		"xen_asm_exc_xen_hypervisor_callback", "exc_xen_hypervisor_callback"
/* FRED has one entry for system calls, exceptions and interrupts. These tell the last apart. */
#define KERNEL_SHARED_ENTRY "asm_fred_entrypoint_"
#define KERNEL_INTERRUPT_HANDLERS "fred_extint", "fred_sysvec_", "common_interrupt"
/* Of the several names of one system call, the one to show. */
#define KERNEL_SYSCALL_PREFIX "__x64_"

static inline bool arch_is_native(Elf *elf)
{
	GElf_Ehdr header;

	return gelf_getehdr(elf, &header) && header.e_machine == EM_X86_64 &&
	       header.e_ident[EI_CLASS] == ELFCLASS64;
}

/* A 32-bit process has another vdso than perfgate's. */
static inline bool arch_is_native_vdso(uint64_t address)
{
	return address > UINT32_MAX;
}

/* The GOT slot through which the PLT entry at ADDRESS jumps, or 0. */
static inline uint64_t arch_plt_slot(const uint8_t *code, size_t size, uint64_t address)
{
	enum {
		ENDBR_BYTES = 4,
		BND_PREFIX = 0xf2,
		JUMP_BYTES = 6
	};
	size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", ENDBR_BYTES) ? 0 : ENDBR_BYTES;
	int32_t distance;

	at += code[at] == BND_PREFIX;
	if (at + JUMP_BYTES > size || memcmp(code + at, "\xff\x25", 2) != 0)
		return 0;
	memcpy(&distance, code + at + 2, sizeof(distance));
	return address + at + JUMP_BYTES + distance;
}

#define CODE_REFERENCE_BYTES 7

/* What CODE, which is at ADDRESS, would call or take the address of; or 0. */
static inline uint64_t arch_code_reference(const uint8_t code[CODE_REFERENCE_BYTES],
					   uint64_t address)
{
	const bool is_call = code[0] == 0xe8;
	const bool is_lea = (code[0] & 0xfb) == 0x48 && code[1] == 0x8d && (code[2] & 0xc7) == 5;
	const size_t length = is_call ? 5 : CODE_REFERENCE_BYTES;
	int32_t distance;

	if (!is_call && !is_lea)
		return 0;
	memcpy(&distance, code + length - sizeof(distance), sizeof(distance));
	return distance ? address + length + distance : 0;
}

/*
 * After its system call, the trampoline pops two registers and returns to the address that the
 * kernel has put above them. Gives that address's distance from SP, or -1 before the call.
 */
static inline int arch_trampoline_return_offset(uint64_t offset_in_trampoline)
{
	switch (offset_in_trampoline) {
	case 13:
		return 2 * WORD_BYTES;
	case 15:
		return WORD_BYTES;
	case 16:
		return 0;
	default:
		return -1;
	}
}
