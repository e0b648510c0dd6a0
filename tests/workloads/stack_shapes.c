/* Build flags: -fomit-frame-pointer */
/*
 * Stacks that are hard to unwind. stack_shapes SHAPE MILLISECONDS [thread] spends that long under
 * request(). stack_shapes_fp is the same program with frame pointers.
 */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

PROBED static void leaf(long ns)
{
	spin(ns);
}

static int compare(const void *left, const void *right)
{
	burn(20);
	return strcmp(left, right);
}

PROBED static void through_libc(long ns)
{
	static char words[500][16];

	for (long end = cpu_ns() + ns; cpu_ns() < end;) {
		for (int i = 0; i < 500; i++)
			snprintf(words[i], sizeof(words[i]), "%g", (double)random() / 7);
		qsort(words, 500, sizeof(words[0]), compare);
	}
}

PROBED static void on_signal(int number)
{
	(void)number;
	leaf(MS);
}

PROBED static void through_signal(long ns)
{
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
	for (long end = cpu_ns() + ns; cpu_ns() < end;)
		raise(SIGUSR1);
}

PROBED static void through_vdso(long ns)
{
	struct timespec time;

	/* The coarse clock needs no system call, whatever the clock source. */
	for (long end = cpu_ns() + ns; cpu_ns() < end;)
		for (int i = 0; i < 50000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
}

/* 64 KiB of stack in all. */
PROBED static void descend(int depth, long ns)
{
	volatile char padding[1024];

	padding[0] = 0;
	if (depth > 1)
		descend(depth - 1, ns);
	else
		leaf(ns);
	(void)padding[0];
}

/* Stacks of every size up to most of the default copy. */
PROBED static void stairs(long ns)
{
	for (int depth = 1; depth <= 12; depth++)
		descend(depth, ns / 12);
}

/* The stack would fit in the copy, but for a page that is not in memory. */
PROBED static void past_a_hole(long ns)
{
	char buffer[2 * 4096];

	require(!madvise((void *)((uintptr_t)(buffer + 4095) & -4096), 4096, MADV_DONTNEED),
		"madvise");
	leaf(ns);
}

/* Each calls CALLEE(NS). */
void short_entry(long ns, void (*callee)(long));
void opaque(long ns, void (*callee)(long));

/* The first one's unwind entry ends early. The second hides its frame's size and has no entry. */
#ifdef __aarch64__
__asm__(".pushsection .text\n"
	".type short_entry, @function\n"
	"short_entry: .cfi_startproc; mov x2, #0; .cfi_endproc\n"
	"stp x30, x29, [sp, #-48]!; mov x29, #1; blr x1; ldp x30, x29, [sp], #48; ret\n"
	".size short_entry, . - short_entry\n"
	".type opaque, @function\n"
	"opaque: stp x30, x29, [sp, #-16]!; mov x29, #16; sub sp, sp, x29; blr x1\n"
	"add sp, sp, x29; ldp x30, x29, [sp], #16; ret\n"
	".size opaque, . - opaque\n"
	".popsection");
#else
__asm__(".pushsection .text\n"
	".type short_entry, @function\n"
	"short_entry: .cfi_startproc; xor %eax, %eax; .cfi_endproc\n"
	"push %rbp; sub $32, %rsp; mov $1, %ebp; call *%rsi; add $32, %rsp; pop %rbp; ret\n"
	".size short_entry, . - short_entry\n"
	".type opaque, @function\n"
	"opaque: push %rbp; mov $16, %ebp; sub %rbp, %rsp; call *%rsi; add %rbp, %rsp\n"
	"pop %rbp; ret\n"
	".size opaque, . - opaque\n"
	".popsection");
#endif

PROBED static void request(const char *shape, long ns)
{
	if (!strcmp(shape, "libc"))
		through_libc(ns);
	else if (!strcmp(shape, "signal"))
		through_signal(ns);
	else if (!strcmp(shape, "vdso"))
		through_vdso(ns);
	else if (!strcmp(shape, "deep"))
		descend(64, ns);
	else if (!strcmp(shape, "stairs"))
		stairs(ns);
	else if (!strcmp(shape, "hole"))
		past_a_hole(ns);
	else if (!strcmp(shape, "sleep"))
		usleep(ns / 1000);
	else if (!strcmp(shape, "short"))
		short_entry(ns, leaf);
	else if (!strcmp(shape, "opaque"))
		opaque(ns, leaf);
	else
		leaf(ns);
	if (!strcmp(shape, "uneven"))
		descend(64, ns);
}

PROBED static void serve(const char *shape, long ns)
{
	request(shape, ns);
}

static void *serve_in_thread(void *argv)
{
	serve(((char **)argv)[1], number_argument(3, argv, 2, 0) * MS);
	return NULL;
}

/* The kernel's copy of a stack ends at a page that was never touched, as within a large buffer. */
PROBED static void touch_stack(void)
{
	char pages[32768];

	explicit_bzero(pages, sizeof(pages));
}

int main(int argc, char **argv)
{
	pthread_t thread;

	require(argc == 3 || argc == 4, "arguments");
	touch_stack();
	wait_for_go();
	if (argc == 3)
		serve(argv[1], number_argument(argc, argv, 2, 0) * MS);
	else if (!pthread_create(&thread, NULL, serve_in_thread, argv))
		pthread_join(thread, NULL);
	return 0;
}
