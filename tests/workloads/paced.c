/*
 * paced: fixed amounts of work for the benchmarks. Each line of input is "SHAPE COUNT"; the answer
 * is a "done" entry with the wall time that it took.
 *
 *   rare       COUNT times: a 0.5 ms request(), then 49.5 ms outside it
 *   tail       COUNT requests of 100 us, of which one in 1000 takes 10 ms
 *   pointer    the same, in handler(), which is called through a pointer
 *   blocks     as tail, but each also waits for an answer from another thread
 *   long       COUNT requests of 10 ms
 *   storm      COUNT requests of 2 us, so a million entries and returns a second
 *   stepped    COUNT calls of stepped(), whose first instruction the kernel cannot emulate
 *   pingpong   COUNT round trips through a pipe, with no request
 *   echo       COUNT writes to a pipe that this thread reads itself, so with no switch
 *   crowd      COUNT times, 4,000 threads that are all in a request at once
 *   brief      COUNT requests that only wait for an answer from another thread
 *   threads    COUNT threads, one after another, with one request each
 *   processes  the same with processes
 */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

#include "workload.h"

#define LONGEST_STEP_NS 200
#define CROWD 4000

static double cycles_per_ns;
static int questions[2], answers[2];
static pthread_barrier_t meeting;

long stepped(long value);
__asm__(".pushsection .text\n"
	".globl stepped\n"
	".type stepped, @function\n"
	"stepped: .cfi_startproc\n"
	"	mov %rdi, %rax\n"
	"	push %rbx\n"
	"	.cfi_adjust_cfa_offset 8\n"
	"	inc %rax\n"
	"	pop %rbx\n"
	"	.cfi_adjust_cfa_offset -8\n"
	"	ret\n"
	".cfi_endproc\n"
	".size stepped, . - stepped\n"
	".popsection");

/*
 * Spins until it has had the CPU for NS. Any gap between two readings of the cycle counter was
 * taken from it, and is no progress. Unlike a count of instructions, this work takes the same time
 * at every clock speed, which on a shared machine varies by more than the costs to be measured.
 */
PROBED static void work(long ns)
{
	const unsigned long longest_step = (unsigned long)(LONGEST_STEP_NS * cycles_per_ns);
	unsigned long before = __builtin_ia32_rdtsc();

	for (long left = (long)((double)ns * cycles_per_ns); left > 0;) {
		const unsigned long now = __builtin_ia32_rdtsc();

		if (now - before <= longest_step)
			left -= (long)(now - before);
		before = now;
	}
}

static void calibrate(void)
{
	const unsigned long cycles = __builtin_ia32_rdtsc();
	const long start = now_ns();

	sleep_ns(50 * MS);
	cycles_per_ns = (double)(__builtin_ia32_rdtsc() - cycles) / (double)(now_ns() - start);
}

static void *answer(void *unused)
{
	char byte;

	while (read(questions[0], &byte, 1) == 1)
		require(write(answers[1], &byte, 1) == 1, "write");
	return unused;
}

static void ask(void)
{
	char byte = 0;

	require(write(questions[1], &byte, 1) == 1 && read(answers[0], &byte, 1) == 1, "ask");
}

static void echo(void)
{
	char byte = 0;

	require(write(answers[1], &byte, 1) == 1 && read(answers[0], &byte, 1) == 1, "echo");
}

static void meet(void)
{
	pthread_barrier_wait(&meeting);
}

PROBED static void request(long ns, void (*then)(void))
{
	work(ns);
	if (then)
		then();
}

PROBED static void handler(long ns)
{
	work(ns);
}

static void (*volatile const handler_pointer)(long) = handler;

static void *one_request(void *unused)
{
	request(100 * US, NULL);
	return unused;
}

static void in_new_process(void)
{
	const pid_t child = fork();

	if (!child) {
		one_request(NULL);
		_exit(0);
	}
	require(waitpid(child, NULL, 0) == child, "fork");
}

static void in_new_thread(void)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, one_request, NULL), "pthread_create");
	pthread_join(thread, NULL);
}

static void *join_crowd(void *unused)
{
	request(0, meet);
	work(0); /* A return that must be single-stepped would change where all others are probed.
		  */
	return unused;
}

PROBED static void crowd(void)
{
	static pthread_t threads[CROWD];

	require(!pthread_barrier_init(&meeting, NULL, CROWD), "a barrier");
	for (int i = 0; i < CROWD; i++)
		require(!pthread_create(&threads[i], NULL, join_crowd, NULL), "pthread_create");
	for (int i = 0; i < CROWD; i++)
		pthread_join(threads[i], NULL);
	pthread_barrier_destroy(&meeting);
}

static void step(const char *shape, long number)
{
	const long usual_ns = number % 1000 == 500 ? 10 * MS : 100 * US;

	/* Were this call to jump to another's return site, it would meet that probe too. */
	if (__builtin_expect(!strcmp(shape, "tail") || !strcmp(shape, "blocks"), 1)) {
		request(usual_ns, strcmp(shape, "blocks") ? NULL : ask);
	} else if (!strcmp(shape, "storm")) {
		request(2 * US, NULL);
	} else if (!strcmp(shape, "long")) {
		request(10 * MS, NULL);
	} else if (!strcmp(shape, "stepped")) {
		stepped(number);
	} else if (!strcmp(shape, "pingpong")) {
		ask();
	} else if (!strcmp(shape, "echo")) {
		echo();
	} else if (!strcmp(shape, "brief")) {
		request(0, ask);
	} else if (!strcmp(shape, "crowd")) {
		crowd();
	} else if (!strcmp(shape, "rare")) {
		request(500 * US, NULL);
		work(49500 * US);
	} else if (!strcmp(shape, "threads")) {
		in_new_thread();
	} else if (!strcmp(shape, "processes")) {
		in_new_process();
	} else {
		require(!strcmp(shape, "pointer"), "a known shape");
		handler_pointer(usual_ns);
	}
}

int main(void)
{
	pthread_t answerer;
	char line[64];

	require(!pipe(questions) && !pipe(answers), "pipe");
	require(!pthread_create(&answerer, NULL, answer, NULL), "pthread_create");
	calibrate();
	log_event("ready", "'cycles_per_ns': %f", cycles_per_ns);
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;
		const char *shape = strsep(&rest, " ");
		const long count = rest ? strtol(rest, NULL, 10) : 0;
		const long start = now_ns();

		for (long i = 0; i < count; i++)
			step(shape, i);
		log_event("done", "'ns': %ld", now_ns() - start);
	}
	return 0;
}
