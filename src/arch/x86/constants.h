/* What arch/machine.h says of x86-64. */
#pragma once

#define ARCH_NAME "x86-64"
#define WORD_BYTES 8ULL
#define PAGE_BYTES 4096ULL

/* Registers go by DWARF's numbers: rax rdx rcx rbx rsi rdi rbp rsp r8..r15 rip. */
enum {
	REGISTER_RESULT = 0,
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	GENERAL_REGISTERS = 16,
	REGISTER_IP = 16,
	REGISTER_COUNT = 17,
	REGISTER_ARGUMENTS = 6,
	GO_REGISTER_ARGUMENTS = 9,
	PT_REGS_WORDS = 21,
};

/* A bit for each that a function must hand back as it came, SP aside: rbx rbp r12..r15. */
#define CALLEE_SAVED_REGISTERS 0xf048U

/* Instructions. */
#define MAX_INSTRUCTION_BYTES 15
#define BREAKPOINT_BYTES 1
/* A direct jump that is smaller than LONG_JUMP_BYTES goes no further than SHORT_JUMP_REACH. */
#define LONG_JUMP_BYTES 5
#define SHORT_JUMP_REACH 130
/* The most that arch/scan.h needs to see of one instruction. */
#define REFERENCE_BYTES 6
#define CODE_REFERENCE_BYTES 7
/* Functions whose instruction at TRIAL_OFFSET every kernel emulates, and single-steps. */
#define EMULATED_FUNCTION "nop; ret"
#define STEPPED_FUNCTION "xor %eax, %eax; ret"
#define TRIAL_OFFSET 0

/* Stacks. */
#define CALL_PUSHED_BYTES 8
/* A frame pointer points to the caller's frame pointer, and the return address follows. */
#define FRAME_RECORD_BYTES (2 * WORD_BYTES)
/* A signal's frame leaves so much below the stack pointer alone. */
#define RED_ZONE_BYTES 128
/* With the state of the widest vector and matrix registers. */
#define MAX_SIGNAL_FRAME_BYTES 16384

/* HotSpot's interpreter. The slots of its frames count in words from the frame pointer. */
#define HOTSPOT_BCP_REGISTER 13
#define HOTSPOT_METHOD_SLOT (-3)
#define HOTSPOT_BCP_SLOT (-8)

/* V8 keeps the address of its isolate's roots here. */
#define V8_ROOTS_REGISTER 13
#define V8_BASELINE_SETS_UP_FRAME 0

/* Go: where a saved stack has the return address of a function that has no frame. */
#define GO_SAVED_RETURN(sp, fp_field) (sp)
/* The first version that mends frame pointers when it moves a stack; 0 if all do. */
#define GO_FIRST_TO_MOVE_FRAME_POINTERS 0
/* A function keeps its first argument just above its frame record. */
#define GO_FIRST_ARGUMENT(fp, callers_fp) ((fp) + FRAME_RECORD_BYTES)

/* The "[uprobes]" page is divided into slots. The first holds the return trampoline. */
#define UPROBE_PAGE_BYTES 4096
#define UPROBE_SLOT_BYTES 128
/* The trampoline that makes a system call saves three registers around it. */
#define TRAMPOLINE_SAVED_BYTES (3 * WORD_BYTES)

/* From the thread pointer to the first pthread key's value in glibc, and to their array in musl. */
#define GLIBC_KEY_VALUES 0x318
#define GLIBC_KEY_BYTES 16
#define MUSL_KEY_VALUES 0x80

/* ELF files and their loader. */
#define ARCH_ELF_MACHINE EM_X86_64
#define ARCH_RELOCATION_IFUNC R_X86_64_IRELATIVE
#define ARCH_RELOCATION_CALL R_X86_64_JUMP_SLOT
#define ARCH_RELOCATION_ADDRESS R_X86_64_GLOB_DAT
#define ARCH_RELOCATION_COPY R_X86_64_COPY
#define ARCH_RELOCATION_RELATIVE R_X86_64_RELATIVE
#define ARCH_LD_CACHE_FLAGS 0x303
#define ARCH_LIBRARY_PATH                                                                          \
	"/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib"
#define LANDING_PAD_BYTES 4 /* endbr64 */
/* A vdso below this is a 32-bit process's, and not the same as perfgate's own. */
#define LOWEST_NATIVE_VDSO (1ULL << 32)

/* The kernel's functions, by shell patterns. */
#define KERNEL_BREAKPOINT_ENTRY "asm_exc_int3"
#define KERNEL_EXCEPTION_ENTRIES "asm_exc_*"
#define KERNEL_INTERRUPT_ENTRIES                                                                   \
	"asm_sysvec_*", "asm_common_interrupt*", "asm_spurious_interrupt*",                        \
		"asm_fred_entrypoint_*", "xen_asm_exc_xen_hypervisor_callback*",                   \
		"exc_xen_hypervisor_callback*"
/* Prefixes. FRED has one entry for everything, and the handlers tell interrupts apart. */
#define KERNEL_SHARED_ENTRY "asm_fred_entrypoint_"
#define KERNEL_INTERRUPT_HANDLERS "fred_extint", "fred_sysvec_", "common_interrupt"
/* Of the several names of one system call, the one to show and to probe. */
#define KERNEL_SYSCALL_PREFIX "__x64_"
/* Whether a kernel that is built as usual can be without fentry. */
#define KERNEL_MAY_LACK_TRAMPOLINES 0

/* What probe/pacer_path.c lists for this machine alone. */
#define KERNEL_PACER_TRACEPOINTS "irq_vectors:*", "msr:*"
#define KERNEL_PACER_FUNCTIONS "*_tsc*", "*apic*", "*sysvec*", "*_msr*", "*orc_*", "native_*"

/* What a compiler adds to the name of a function's copy for some processors. */
#define TARGET_CLONE_PATTERNS "avx*", "s*se[0-9]*", "fma*", "bmi*", "popcnt"
