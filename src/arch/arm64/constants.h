/* What arch/machine.h says of arm64. */
#pragma once

#define ARCH_NAME "arm64"
#define WORD_BYTES 8ULL
#define PAGE_BYTES 4096ULL /* the smallest that a kernel may use */

/* Registers go by DWARF's numbers, as they do in pt_regs and in samples: x0..x30 sp pc. */
enum {
	REGISTER_RESULT = 0,
	REGISTER_FP = 29,
	REGISTER_LINK = 30,
	REGISTER_SP = 31,
	GENERAL_REGISTERS = 32,
	REGISTER_IP = 32,
	REGISTER_COUNT = 33,
	REGISTER_ARGUMENTS = 8,
	GO_REGISTER_ARGUMENTS = 16,
	PT_REGS_WORDS = 36,
};

/* A bit for each that a function must hand back as it came, and x30, which it saves like them. */
#define CALLEE_SAVED_REGISTERS 0x7ff80000U

/* Instructions. */
#define MAX_INSTRUCTION_BYTES 4
#define BREAKPOINT_BYTES 0 /* its trap leaves the IP on it */
/* A direct jump that is smaller than LONG_JUMP_BYTES goes no further than SHORT_JUMP_REACH. */
#define LONG_JUMP_BYTES 4
#define SHORT_JUMP_REACH 0
/* The most that arch/scan.h needs to see at once. */
#define REFERENCE_BYTES 8
#define CODE_REFERENCE_BYTES 8
/* Functions whose instruction at TRIAL_OFFSET every kernel emulates, and single-steps. */
#define EMULATED_FUNCTION "hint #34; ret" /* bti c */
#define STEPPED_FUNCTION "hint #34; mov x0, #0; ret"
#define TRIAL_OFFSET 4

/* Stacks. */
#define CALL_PUSHED_BYTES 0
/* A frame pointer points to the caller's frame pointer, and the return address follows. */
#define FRAME_RECORD_BYTES (2 * WORD_BYTES)
/* A signal's frame leaves so much below the stack pointer alone. */
#define RED_ZONE_BYTES 0
/* With the state of the widest vector and matrix registers. */
#define MAX_SIGNAL_FRAME_BYTES 81920

/* HotSpot's interpreter. The slots of its frames count in words from the frame pointer. */
#define HOTSPOT_BCP_REGISTER 22
#define HOTSPOT_METHOD_SLOT (-3)
#define HOTSPOT_BCP_SLOT (-9)

/* V8 keeps the address of its isolate's roots here. */
#define V8_ROOTS_REGISTER 26
#define V8_BASELINE_SETS_UP_FRAME 1

/* Go. A saved stack has its link register before its frame pointer, which is at FP_FIELD. */
#define GO_SAVED_RETURN(sp, fp_field) ((fp_field)-WORD_BYTES)
/* The first version that mends frame pointers when it moves a stack. */
#define GO_FIRST_TO_MOVE_FRAME_POINTERS 21
/* A function keeps its first argument just above the frame record of its caller. */
#define GO_FIRST_ARGUMENT(fp, callers_fp) ((callers_fp) + FRAME_RECORD_BYTES)

/* The "[uprobes]" page is divided into slots. The first holds the return trampoline. */
#define UPROBE_PAGE_BYTES 4096
#define UPROBE_SLOT_BYTES 4
#define TRAMPOLINE_SAVED_BYTES 0

/* glibc's struct pthread ends at the thread pointer. Its size differs between versions. */
#define GLIBC_THREAD_LEAST_BYTES 0x6c0
#define GLIBC_THREAD_MOST_BYTES 0x8c0
#define GLIBC_THREAD_ALIGNMENT 16
/* From its start to the first block of keys, to a pointer to that, and to the first key's value. */
#define GLIBC_KEYS 0x110
#define GLIBC_KEYS_POINTER 0x310
#define GLIBC_KEY_VALUES 0x118
#define GLIBC_KEY_BYTES 16

/* ELF files and their loader. */
#define ARCH_ELF_MACHINE EM_AARCH64
#define ARCH_RELOCATION_IFUNC R_AARCH64_IRELATIVE
#define ARCH_RELOCATION_CALL R_AARCH64_JUMP_SLOT
#define ARCH_RELOCATION_ADDRESS R_AARCH64_GLOB_DAT
#define ARCH_RELOCATION_RELATIVE R_AARCH64_RELATIVE
#define ARCH_RELOCATION_COPY R_AARCH64_COPY
#define ARCH_LD_CACHE_FLAGS 0xa03
#define ARCH_LIBRARY_PATH                                                                          \
	"/lib/aarch64-linux-gnu:/usr/lib/aarch64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib"
#define LANDING_PAD_BYTES 4 /* bti */
/* A vdso below this is a 32-bit process's, and not the same as perfgate's own. */
#define LOWEST_NATIVE_VDSO (1ULL << 32)

/* The kernel's functions, by shell patterns. Each entry calls one that is named NAME_handler. */
#define KERNEL_BREAKPOINT_ENTRY "el0_dbg"
#define KERNEL_EXCEPTION_ENTRIES "el1h_64_sync"
#define KERNEL_INTERRUPT_ENTRIES "el0t_64_irq", "el0t_32_irq", "el1h_64_irq"
/* No entry is shared by interrupts and the rest, so these prefixes fit no name. */
#define KERNEL_SHARED_ENTRY "\n"
#define KERNEL_INTERRUPT_HANDLERS "\n"
/* Of the several names of one system call, the one to show and to probe. */
#define KERNEL_SYSCALL_PREFIX "__arm64_"
/* Whether a kernel that is built as usual can be without fentry: here, any before 6.4. */
#define KERNEL_MAY_LACK_TRAMPOLINES 1

/* What probe/pacer_path.c lists for this machine alone. */
#define KERNEL_PACER_TRACEPOINTS "ipi:*"
#define KERNEL_PACER_FUNCTIONS "arch_timer_*", "arch_counter_*", "gic_*", "*_ipi*", "ipi_*", "*_IPI"

/* What a compiler adds to the name of a function's copy for some processors. */
#define TARGET_CLONE_PATTERNS "_M*"
