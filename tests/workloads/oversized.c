/* oversized: code just past each limit on what can be probed. It is read, and never run. */
/* Build flags: -fexceptions */
#include <sys/sdt.h>

#include "assembly.h"

// clang-format off
FUNCTION(too_long, ".fill 4 << 20, 1, 0x90; ret");
FUNCTION(many_returns, ".rept 255; dec %rdi; jnz 1f; ret; 1:; .endr; ret");
FUNCTION(too_many_returns, ".rept 256; dec %rdi; jnz 1f; ret; 1:; .endr; ret");
/* The assembler counts its macros' uses in \@. */
__asm__(".macro copy\n.type copied.isra.\\@, @function\ncopied.isra.\\@: ret\n.endm\n"
	".rept 129\ncopy\n.endr");
// clang-format on

static void clean_up(const int *unused)
{
	__asm__ volatile("" : : "r"(unused));
}

int main(void)
{
	/* This gives the file an exception table, so its returns are probed by instruction. */
	__attribute__((cleanup(clean_up), unused)) int guard = 0;

	// clang-format off
	__asm__ volatile(".rept 1024\n" STAP_PROBE_ASM(shop, everywhere, 8@%%rax) ".endr" :::);
	// clang-format on
	DTRACE_PROBE(shop, once);
	return (int)too_long(0, 0);
}
