/*
 * turns CALL...: an event loop that waits in each of these calls in turn, and then works. A turn
 * after io_uring_enter also enters the ring without waiting. "stopped-poll" waits for stdin.
 */
#include <linux/io_uring.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include "workload.h"

#define WAIT_MS 10

static int epoll;
static int ring;

static void enter_without_waiting(void)
{
	require(!syscall(SYS_io_uring_enter, ring, 0, 0, IORING_ENTER_GETEVENTS, NULL, 0), "enter");
	require(!syscall(SYS_io_uring_enter, ring, 0, 1, 0, NULL, 0), "enter");
}

static void wait_in(const char *call)
{
	struct timespec time = {0, WAIT_MS * MS};
	struct io_uring_getevents_arg until = {.ts = (uintptr_t)&time};
	struct epoll_event event;

	if (!strcmp(call, "epoll_pwait"))
		syscall(SYS_epoll_pwait, epoll, &event, 1, WAIT_MS, NULL, 0);
	else if (!strcmp(call, "epoll_pwait2"))
		syscall(SYS_epoll_pwait2, epoll, &event, 1, &time, NULL, 0);
	else if (!strcmp(call, "ppoll"))
		syscall(SYS_ppoll, NULL, 0, &time, NULL, 0);
	else if (!strcmp(call, "pselect6"))
		syscall(SYS_pselect6, 0, NULL, NULL, NULL, &time, NULL);
	else if (!strcmp(call, "io_uring_enter"))
		syscall(SYS_io_uring_enter, ring, 0, 1,
			IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &until, sizeof(until));
#ifdef SYS_poll
	else if (!strcmp(call, "epoll_wait"))
		syscall(SYS_epoll_wait, epoll, &event, 1, WAIT_MS);
	else if (!strcmp(call, "poll"))
		syscall(SYS_poll, NULL, 0, WAIT_MS);
	else if (!strcmp(call, "select"))
		syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){0, WAIT_MS * 1000L});
	else if (!strcmp(call, "stopped-poll"))
		syscall(SYS_poll, &(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 60000);
#endif
	else
		require(0, call);
}

PROBED static void handle_events(void)
{
	spin(3 * MS);
}

static void *only_submit(void *unused)
{
	enter_without_waiting();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t submitter;

	epoll = epoll_create1(0);
	ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
	require(ring >= 0, "io_uring_setup");
	wait_for_go();
	require(!pthread_create(&submitter, NULL, only_submit, NULL), "pthread_create");
	pthread_join(submitter, NULL);
	for (int i = 1; i < argc; i++) {
		const long waiting = now_ns();

		wait_in(argv[i]);

		const long start = now_ns();

		enter_without_waiting();
		handle_events();
		log_event("turn", "'waiting_ns': %ld, 'start_ns': %ld, 'end_ns': %ld", waiting,
			  start, now_ns());
	}
	wait_in("ppoll");
	log_event("done", "'time_ns': %ld", now_ns());
	return 0;
}
