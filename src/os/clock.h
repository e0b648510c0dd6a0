/*
 * Time, in nanoseconds. BPF and perf stamp every record with the host's CLOCK_MONOTONIC, which no
 * time namespace shifts, so that is perfgate's clock too.
 */
#pragma once

#include <stdint.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

/* How far this process's CLOCK_MONOTONIC is ahead of the host's. */
extern int64_t time_namespace_offset_ns;

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static inline uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC) - time_namespace_offset_ns;
}

static inline struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

/* A time of now_ns(), however distant, for a call that waits until then on CLOCK_MONOTONIC. */
static inline struct timespec deadline_of(uint64_t time)
{
	const uint64_t now = now_ns();
	const uint64_t wait = time > now ? time - now : 0;

	return timespec_of(now + time_namespace_offset_ns + (wait < INT64_MAX ? wait : INT64_MAX));
}

/* One of a file's times, on the clock of now_ns(); negative if before boot. */
static inline int64_t file_time(struct timespec time)
{
	return (int64_t)(time.tv_sec * NS_PER_S + time.tv_nsec - clock_ns(CLOCK_REALTIME) +
			 now_ns());
}

/* /proc counts time in these. */
static inline uint64_t ticks_to_ns(uint64_t ticks)
{
	return ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}
