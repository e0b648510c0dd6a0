/*
 * script 'STEP...': opens and closes windows in whatever shape a test needs. Each step logs its
 * name and number, the time before and after it, and the CPU time that it used.
 *
 *   open[:LABEL] close    call window_open(serial number, LABEL) and window_close()
 *   span { }              run the steps inside span()
 *   getppid getsid        make that system call
 *   work:MS other:MS outside:MS   spin in work(), other_work() or outside()
 *   sleep:MS touch:PAGES  sleep in nap(); fault new pages in touch()
 *   lock                  fault in all that is mapped, and keep it
 *   go hang               wait for the test; block for good in stuck()
 *   post:N await:N        semaphores that threads and children share
 *   cpu:N name:COMM       move or rename this thread
 *   repeat:N { }  thread { }  join  fork { }  wait
 *   refork { }            fork with the id of the child last waited for
 *   exec                  run the remaining steps in a new image
 *   exit:STATUS
 */
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#define MAX_WORDS 1024
#define SEMAPHORES 8
#define PAGE 4096L

static sem_t *semaphores;
static __thread pthread_t threads[MAX_WORDS];
static __thread int thread_count;
static pid_t last_child;

static void run(char **words);

/* A push comes first, which the kernel emulates: single-stepping would slow the tests. */
PROBED static void window_open(long serial, const char *label)
{
	__asm__ volatile("" : : "r"(serial), "r"(label), "r"(__builtin_frame_address(0)));
}

PROBED static void window_close(void)
{
	__asm__ volatile("" : : "r"(__builtin_frame_address(0)));
}

PROBED static void span(char **words)
{
	run(words);
}

PROBED static void work(long ns)
{
	spin(ns);
}

PROBED static void other_work(long ns)
{
	spin(ns);
}

PROBED static void outside(long ns)
{
	spin(ns);
}

PROBED static void nap(long ns)
{
	sleep_ns(ns);
}

PROBED static void stuck(void)
{
	for (;;)
		pause();
}

PROBED static void touch(long pages)
{
	volatile char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	madvise((void *)memory, pages * PAGE, MADV_NOHUGEPAGE);
	for (long page = 0; page < pages; page++)
		memory[page * PAGE] = 1;
	munmap((void *)memory, pages * PAGE);
}

/* Counts among the CPUs that the process was given. */
static void move_to_cpu(long index)
{
	static cpu_set_t allowed;
	cpu_set_t one;

	if (!CPU_COUNT(&allowed))
		sched_getaffinity(0, sizeof(allowed), &allowed);
	CPU_ZERO(&one);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && index-- == 0)
			CPU_SET(cpu, &one);
	require(!sched_setaffinity(0, sizeof(one), &one), "sched_setaffinity");
}

static void *run_thread(void *words)
{
	run(words);
	return NULL;
}

static void run_child(char **words, pid_t id)
{
	struct clone_args arguments = {
		.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&id, .set_tid_size = 1};
	long child = id ? syscall(SYS_clone3, &arguments, sizeof(arguments)) : fork();

	require(child >= 0, "fork");
	if (child)
		return;
	run(words);
	_exit(0);
}

static void exec_rest(char **words)
{
	char *argv[MAX_WORDS + 1] = {"script"};

	for (int i = 0; words[i] && strcmp(words[i], "}"); i++)
		argv[i + 1] = words[i];
	require(!execv("/proc/thread-self/exe", argv), "exec");
}

/* WORDS are those after the step's own. */
static void take_step(const char *step, const char *argument, char **words)
{
	static _Atomic long serial;
	long number = strtol(argument, NULL, 10);

	if (!strcmp(step, "open"))
		window_open(++serial, argument);
	else if (!strcmp(step, "close"))
		window_close();
	else if (!strcmp(step, "span"))
		span(words + 1);
	else if (!strcmp(step, "getppid"))
		syscall(SYS_getppid);
	else if (!strcmp(step, "getsid"))
		syscall(SYS_getsid, 0);
	else if (!strcmp(step, "work"))
		work(number * MS);
	else if (!strcmp(step, "other"))
		other_work(number * MS);
	else if (!strcmp(step, "outside"))
		outside(number * MS);
	else if (!strcmp(step, "sleep"))
		nap(number * MS);
	else if (!strcmp(step, "touch"))
		touch(number);
	else if (!strcmp(step, "lock"))
		require(!mlockall(MCL_CURRENT), "mlockall");
	else if (!strcmp(step, "go"))
		wait_for_go();
	else if (!strcmp(step, "hang"))
		stuck();
	else if (!strcmp(step, "post"))
		sem_post(&semaphores[number % SEMAPHORES]);
	else if (!strcmp(step, "await"))
		sem_wait(&semaphores[number % SEMAPHORES]);
	else if (!strcmp(step, "cpu"))
		move_to_cpu(number);
	else if (!strcmp(step, "name"))
		prctl(PR_SET_NAME, argument);
	else if (!strcmp(step, "repeat"))
		while (number--)
			run(words + 1);
	else if (!strcmp(step, "thread"))
		require(!pthread_create(&threads[thread_count++], NULL, run_thread, words + 1),
			step);
	else if (!strcmp(step, "join"))
		while (thread_count)
			pthread_join(threads[--thread_count], NULL);
	else if (!strcmp(step, "fork"))
		run_child(words + 1, 0);
	else if (!strcmp(step, "refork"))
		run_child(words + 1, last_child);
	else if (!strcmp(step, "wait"))
		last_child = wait(NULL);
	else if (!strcmp(step, "exec"))
		exec_rest(words);
	else if (!strcmp(step, "exit"))
		_exit(number);
	else
		require(0, step);
}

static char **skip_block(char **words)
{
	if (!*words || strcmp(*words, "{"))
		return words;
	for (int depth = 0; *words;) {
		depth += !strcmp(*words, "{") - !strcmp(*words, "}");
		words++;
		if (!depth)
			break;
	}
	return words;
}

static void run(char **words)
{
	for (; *words && strcmp(*words, "}"); words = skip_block(words + 1)) {
		const char *colon = strchrnul(*words, ':');
		char step[16];
		long cpu, before, after;

		snprintf(step, sizeof(step), "%.*s", (int)(colon - *words), *words);
		cpu = cpu_ns();
		before = now_ns();
		take_step(step, *colon ? colon + 1 : colon, words + 1);
		after = now_ns();
		log_event(step, "'before': %ld, 'after': %ld, 'cpu_ns': %ld, 'number': %ld", before,
			  after, cpu_ns() - cpu, *colon ? strtol(colon + 1, NULL, 10) : 0);
	}
}

int main(int argc, char **argv)
{
	static char *words[MAX_WORDS];
	int count = 0;

	for (int i = 1; i < argc; i++)
		for (char *word = strtok(argv[i], " \n"); word; word = strtok(NULL, " \n")) {
			require(count < MAX_WORDS - 1, "too many steps");
			words[count++] = word;
		}
	semaphores = mmap(NULL, SEMAPHORES * sizeof(sem_t), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require(semaphores != MAP_FAILED, "mmap");
	for (int i = 0; i < SEMAPHORES; i++)
		sem_init(&semaphores[i], 1, 0);
	run(words);
	return 0;
}
