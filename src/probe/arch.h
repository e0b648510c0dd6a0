/* All that placing probes needs from the architecture. The x86_*.c files implement it. */
#pragma once

#include "actions.h"
#include "probe/functions.h"
#include "probe/values.h"

#define ARCH_ELF_MACHINE EM_X86_64
#define ARCH_RELOCATION_IFUNC R_X86_64_IRELATIVE
#define ARCH_RELOCATION_CALL R_X86_64_JUMP_SLOT
#define ARCH_RELOCATION_ADDRESS R_X86_64_GLOB_DAT
#define ARCH_LD_CACHE_FLAGS 0x303
#define ARCH_LIBRARY_PATH                                                                          \
	"/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib"
#define ARCH_SYSCALL_PREFIX "__x64_sys_"
#define ARCH_REGISTERS 16
#define MAX_CALL_SITES 64

/* What the kernel does with an instruction that has a probe on it. */
enum probing {
	PROBING_UNSAFE, /* it runs it wrongly or refuses, or may */
	PROBING_STEPPED,
	PROBING_EMULATED,
};

/* An instruction to probe, and what a hit there means. */
struct code_site {
	uint64_t address;
	enum pg_point point;
	int32_t frame_offset; /* SP there, plus this, is where the return address is */
	uint8_t guard;	      /* see PG_GUARDED; or 0 */
	bool single_stepped;
	bool is_join; /* a return site that other paths of the caller lead to as well */
};

struct code_sites {
	VEC(struct code_site) all;
};

/* Where to catch a call. A zeroed one describes a C function's first instruction. */
struct entry_site {
	struct code_site site; /* with address 0 if there is no safe place */
	bool is_go;
	/* For a register that was overwritten on the way: 1 + the one that has its first value. */
	uint8_t moved_to[ARCH_REGISTERS];
};

struct exits {
	struct code_sites sites;
	bool leaves; /* a call may also end elsewhere, as after a jump through a pointer */
	bool calls;
	bool comes_back;   /* by tail calls, one call may pass its start again */
	uint16_t clobbers; /* see arch_keeps_arguments() */
};

/* A direct call of a function, or a jump to it. */
struct caller {
	uint64_t address;
	uint64_t return_address; /* 0 for a jump */
	struct code_site site;	 /* on the instruction; with address 0 if that is unsafe */
};

struct callers {
	VEC(struct caller) all;
	bool is_complete; /* nothing else in the file mentions the function */
};

struct addresses {
	VEC(uint64_t) all;
};

static inline void code_sites_free(struct code_sites *sites)
{
	vec_free(&sites->all);
}

static inline void callers_free(struct callers *callers)
{
	vec_free(&callers->all);
}

enum probing arch_probing_at(const struct binary *binary, uint64_t address);

/*
 * The first instruction, or a later one that is safe or cheaper to probe, and provably equivalent.
 * Bit N of ARGUMENTS says that argN must be readable there.
 */
struct entry_site arch_find_entry(struct binary *binary, const struct function *function,
				  unsigned int arguments);
/*
 * The instruction WITHIN bytes into the function, or else a safe one after it that fires as often
 * and finds the same general registers; or 0.
 */
uint64_t arch_find_same_state(struct binary *binary, const struct function *function,
			      uint64_t within);
/* The first safe instruction from ADDRESS on, if only padding comes before it; or 0. */
uint64_t arch_skip_padding(struct binary *binary, uint64_t address);

/* With NEED_VALUE, only places where the return value is in its register. ENTRY may be 0. */
struct exits arch_find_exits(struct binary *binary, const struct function *function, uint64_t entry,
			     bool need_value);
/* Whether those ARGUMENTS are still in their registers at every exit. */
bool arch_keeps_arguments(const struct exits *exits, unsigned int arguments);

/* Each adds to CALLERS, up to a few more than MAX_CALL_SITES. */
void arch_find_callers(struct binary *binary, uint64_t function, struct callers *callers);
/* Of the imported function whose address the loader puts in SLOT. */
void arch_find_import_callers(struct binary *binary, uint64_t slot, struct callers *callers);
/* The instructions that every such call goes through. */
void arch_find_import_jumps(struct binary *binary, uint64_t slot, struct code_sites *sites);
/* The place for a return to that address. False unless a call precedes it, and the place is safe.
 */
bool arch_find_return_site(struct binary *binary, uint64_t return_address, bool need_value,
			   struct code_site *site);

/* The addresses that the code loads into registers. */
void arch_find_constants(struct binary *binary, struct range range, struct addresses *addresses);

void arch_entry_values(const struct entry_site *entry, enum pg_pointer pointer,
		       struct values *values);
void arch_return_values(enum pg_pointer pointer, struct values *values);
/* An operand of the USDT site at ADDRESS. Returns NULL, or what is wrong with it. */
const char *arch_parse_operand(struct binary *binary, uint64_t address, const char *text,
			       struct pg_operand *operand);
