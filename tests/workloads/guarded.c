/*
 * guarded MILLISECONDS: an arm64 program whose return addresses are signed, and whose pages the CPU
 * guards with BTI. It calls a library that has neither, through a PLT of 24-byte entries.
 */
#include "workload.h"

#define CALLS 10

long only_returns(long, long);
long soon_returns(long, long);

/* Debian 12's own start-up code has no landing pads, and would turn BTI off. */
#ifdef __aarch64__
__asm__(".pushsection .text\n.globl _start\n.type _start, @function\n"
	"_start: .cfi_startproc; .cfi_undefined x30; hint #34\n"
	"mov x29, #0; mov x5, x0; ldr x1, [sp]; add x2, sp, #8; mov x6, sp\n"
	"adr x0, main; mov x3, #0; mov x4, #0; bl __libc_start_main\n"
	".cfi_endproc\n.size _start, . - _start\n.popsection");
#endif

PROBED static void leaf(void)
{
	burn(400000);
}

PROBED static void calls_leaf(void)
{
	leaf();
}

PROBED static void calls_library(void)
{
	/* That is its PLT entry. An emulator takes interrupts mostly after indirect jumps. */
	long (*volatile const function)(long, long) = only_returns;

	for (int i = 0; i < 10000; i++)
		function(0, 0);
}

PROBED static void request(long ns)
{
	for (long end = cpu_ns() + ns; cpu_ns() < end;) {
		calls_leaf();
		calls_library();
	}
}

int main(int argc, char **argv)
{
	wait_for_go();
	for (int i = 0; i < CALLS; i++)
		soon_returns(0, 0);
	only_returns(0, 0);
	request(number_argument(argc, argv, 1, 0) * MS);
	return 0;
}
