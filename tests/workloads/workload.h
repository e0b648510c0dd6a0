/* What workloads share: clocks, spinning, and a log of their own truth as JSON lines. */
#pragma once

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define US 1000L
#define MS 1000000L
#define SECOND 1000000000L

/* A function that keeps its name, its arguments and its calls, so that it can be probed. */
#ifdef __clang__
#define PROBED __attribute__((noinline, used))
#else
#define PROBED __attribute__((noipa, used))
#endif
#define INLINED static inline __attribute__((always_inline))

INLINED long clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

INLINED long now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* The calling thread's time on a CPU. */
INLINED long cpu_ns(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

INLINED void burn(long rounds)
{
	for (long i = 0; i < rounds; i++)
		__asm__ volatile("");
}

/*
 * Uses at least NS of CPU time, nearly all in the caller's own code. Returns how much. When a
 * virtual CPU stalls, the thread's clock leaps though nothing ran, so a leap does not count.
 */
INLINED long spin(long ns)
{
	long last = cpu_ns();
	long used = 0;

	do {
		long step;

		burn(40000);
		step = cpu_ns() - last;
		last += step;
		used += step < 2 * MS ? step : 0;
	} while (used < ns);
	return used;
}

INLINED void sleep_ns(long ns)
{
	struct timespec time = {ns / SECOND, ns % SECOND};

	while (nanosleep(&time, &time))
		;
}

/* Ends the workload if something that it relies on failed. */
static inline void require(long succeeded, const char *what)
{
	if (succeeded)
		return;
	perror(what);
	_exit(99);
}

/*
 * Writes {"event": EVENT, "pid": ..., "tid": ..., FIELDS} in one piece. FIELDS is JSON with ' for
 * its quotes: log_event("window", "'duration_ns': %ld", duration).
 */
__attribute__((format(printf, 2, 3))) static inline void log_event(const char *event,
								   const char *fields, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, fields);
	vsnprintf(text, sizeof(text), fields, arguments);
	va_end(arguments);
	for (char *c = text; *c; c++)
		if (*c == '\'')
			*c = '"';
	dprintf(STDOUT_FILENO, "{\"event\": \"%s\", \"pid\": %d, \"tid\": %d, %s}\n", event,
		getpid(), gettid(), text);
}

/* Logs a "call" with the time around it. */
#define TIMED_CALL(call)                                                                           \
	do {                                                                                       \
		long before = now_ns();                                                            \
		call;                                                                              \
		log_event("call", "'duration_ns': %ld", now_ns() - before);                        \
	} while (0)

/* Logs "ready", and waits for a line or the end of stdin: Workload.go() or finish(). */
static inline void wait_for_go(void)
{
	char c;

	log_event("ready", "'time_ns': %ld", now_ns());
	while (read(STDIN_FILENO, &c, 1) == 1 && c != '\n')
		;
}

/* The command line's number at INDEX, or FALLBACK if there is none. */
static inline long number_argument(int argc, char **argv, int index, long fallback)
{
	return index < argc ? strtol(argv[index], NULL, 0) : fallback;
}
