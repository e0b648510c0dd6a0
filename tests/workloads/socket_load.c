/*
 * For the benchmarks: an event loop that serves HTTP, or with its ports as arguments its client.
 *
 * The client reads lines of "SHAPE COUNT", and logs how long each took. "tail" is paced.c's, and
 * "pingpong" asks for no work. "idle" leaves connections open after one request, and "churn" makes
 * one for each request, 10,000 a second.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "workload.h"

/* One has too few client ports. */
#define LISTENERS 4
#define CHURN_PERIOD_NS (100 * US)
#define TRIAL_ROUNDS 2000000

static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

static struct sockaddr_in loopback(int port)
{
	return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static double rounds_per_ns(void)
{
	long fastest = SECOND;

	for (int i = 0; i < 50; i++) {
		const long start = now_ns();

		burn(TRIAL_ROUNDS);

		const long took = now_ns() - start;

		fastest = took < fastest ? took : fastest;
	}
	return (double)TRIAL_ROUNDS / (double)fastest;
}

PROBED static void answer(int fd, double speed)
{
	char request[256];

	if (read(fd, request, sizeof(request)) <= 0) {
		close(fd);
		return;
	}
	if (request[5] != 'p')
		burn((long)(speed * (request[5] == 's' ? 10 * MS : 100 * US)));
	require(write(fd, reply, sizeof(reply) - 1) > 0, "write");
}

static void watch(int loop, int fd)
{
	require(!epoll_ctl(loop, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}),
		"epoll_ctl");
}

static void serve(void)
{
	const double speed = rounds_per_ns();
	const int loop = epoll_create1(0);
	int ports[LISTENERS], last_listener = 0;
	struct epoll_event event;

	for (int i = 0; i < LISTENERS; i++) {
		struct sockaddr_in address = loopback(0);

		last_listener = socket(AF_INET, SOCK_STREAM, 0);
		require(!bind(last_listener, &address, sizeof(address)) &&
				!listen(last_listener, 4096),
			"listen");
		getsockname(last_listener, &address, &(socklen_t){sizeof(address)});
		ports[i] = ntohs(address.sin_port);
		watch(loop, last_listener);
	}
	log_event("ready", "'ports': [%d, %d, %d, %d]", ports[0], ports[1], ports[2], ports[3]);
	for (;;) {
		if (epoll_wait(loop, &event, 1, -1) != 1)
			continue;
		if (event.data.fd <= last_listener)
			watch(loop, accept(event.data.fd, NULL, NULL));
		else
			answer(event.data.fd, speed);
	}
}

static int connect_to(const char *port)
{
	const struct sockaddr_in address = loopback(atoi(port));
	const int fd = socket(AF_INET, SOCK_STREAM, 0);

	require(!connect(fd, &address, sizeof(address)), "connect");
	return fd;
}

static void ask(int fd, const char *path)
{
	char text[128];
	const int size =
		snprintf(text, sizeof(text), "GET /%s HTTP/1.1\r\nHost: shop\r\n\r\n", path);

	require(write(fd, text, size) == size && read(fd, text, sizeof(text)) > 0, "a request");
}

static void step(const char *shape, long number, int kept, const char *port, long start)
{
	if (!strcmp(shape, "tail")) {
		ask(kept, number % 1000 == 500 ? "slow" : "fast");
	} else if (!strcmp(shape, "pingpong")) {
		ask(kept, "ping");
	} else {
		const int fd = connect_to(port);

		ask(fd, "ping");
		if (!strcmp(shape, "idle"))
			return;
		/* A reset leaves no port in TIME_WAIT. */
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
			   sizeof(struct linger));
		close(fd);
		if (now_ns() < start + number * CHURN_PERIOD_NS)
			sleep_ns(MS);
	}
}

int main(int argc, char **argv)
{
	struct rlimit files;
	char line[64];

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	if (argc != 1 + LISTENERS)
		serve();

	const int kept = connect_to(argv[1]);

	log_event("ready", "'most_files': %lu", files.rlim_max);
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;
		const char *shape = strsep(&rest, " ");
		const long count = rest ? atol(rest) : 0;
		const long start = now_ns();

		for (long i = 0; i < count; i++)
			step(shape, i, kept, argv[1 + i % LISTENERS], start);
		log_event("done", "'ns': %ld", now_ns() - start);
	}
	return 0;
}
