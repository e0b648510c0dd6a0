/*
 * short_leaf COUNT: calls a leaf function that counts for about 6 us. The kernel emulates none of
 * its instructions but the loop's, and it is called from data, so that a probe on its entry or its
 * return is single-stepped. Logs what a call takes, by a twin that is not probed.
 */
#include "workload.h"

#define LEAF_NS (6 * US)
#define CALLS_PER_TIMING 16

#define LEAF(name)                                                                                 \
	".p2align 6\n.globl " #name "\n.type " #name ", @function\n" #name ":\n"                   \
	".cfi_startproc\n"                                                                         \
	"mov %rdi, %rax\n"                                                                         \
	"1: imul %rdx, %rdx\n"                                                                     \
	"dec %rax\n"                                                                               \
	"jnz 1b\n"                                                                                 \
	"ret\n"                                                                                    \
	".cfi_endproc\n.size " #name ", . - " #name "\n"

__asm__(".pushsection .text\n" LEAF(leaf) LEAF(twin) ".popsection");
void leaf(long rounds);
void twin(long rounds);

static void (*volatile call_leaf)(long rounds) = leaf;

static long time_twin(long rounds)
{
	const long start = now_ns();

	for (int i = 0; i < CALLS_PER_TIMING; i++)
		twin(rounds);
	return (now_ns() - start) / CALLS_PER_TIMING;
}

static long rounds_in_a_call(void)
{
	const long rounds = 10000;
	long fastest = SECOND;

	for (int i = 0; i < 50; i++) {
		const long ns = time_twin(rounds);

		fastest = ns < fastest ? ns : fastest;
	}
	return rounds * LEAF_NS / fastest + 1;
}

int main(int argc, char **argv)
{
	const long calls = number_argument(argc, argv, 1, 50000);
	const long rounds = rounds_in_a_call();
	long twin_ns = 0;
	long timings = 0;

	wait_for_go();
	for (long i = 0; i < calls; i++) {
		call_leaf(rounds);
		if (i % 64)
			continue;

		/* Without the timings that another thread interrupted. */
		const long ns = time_twin(rounds);

		timings += ns < 4 * LEAF_NS;
		twin_ns += ns < 4 * LEAF_NS ? ns : 0;
	}
	log_event("total", "'calls': %ld, 'call_ns': %ld", calls, twin_ns / (timings ?: 1));
	return 0;
}
