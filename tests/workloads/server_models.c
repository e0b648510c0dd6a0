/*
 * server_models MODEL [PEER]: an HTTP server on loopback, beside a busy thread that is not to
 * blame. PEER is a port on loopback, or the path of a unix socket.
 *
 *   threads     a blocking thread for each connection
 *   loop        one thread on epoll, which does not block for the peer
 *   pipe-pool   one thread on epoll reads, and two workers take the requests from a pipe
 *   queue-pool  likewise, from a queue with a condition variable
 *
 * Its paths are in `routes`. It logs "ready" with its port, and "stalling".
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/un.h>

#include "workload.h"

#define UNIT_NS (40 * MS)
#define WORKERS 2
#define MAX_FILES 256
#define LARGE_BYTES (256 << 10)

struct job {
	int fd;
	char path[28];
};

static const char *peer;
static int epoll;
static int listener;
static int client_of[MAX_FILES]; /* by the socket to the peer */

static void start_thread(void *(*function)(void *), long argument, const char *name)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, function, (void *)argument), name);
	pthread_setname_np(thread, name);
}

static void reply(int fd, size_t size)
{
	static char body[LARGE_BYTES];

	dprintf(fd, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", size);
	require(!size || write(fd, body, size) == (ssize_t)size, "write");
}

static int ask_peer(void)
{
	struct sockaddr_in tcp = {AF_INET, htons(atoi(peer)), {htonl(INADDR_LOOPBACK)}, {0}};
	struct sockaddr_un local = {.sun_family = AF_UNIX};
	const bool is_tcp = isdigit(*peer);
	const int fd = socket(is_tcp ? AF_INET : AF_UNIX, SOCK_STREAM, 0);

	snprintf(local.sun_path, sizeof(local.sun_path), "%s", peer);
	require(fd >= 0 && fd < MAX_FILES &&
			!(is_tcp ? connect(fd, (struct sockaddr *)&tcp, sizeof(tcp))
				 : connect(fd, (struct sockaddr *)&local, sizeof(local))) &&
			write(fd, "?", 1) == 1,
		"the peer");
	return fd;
}

static void read_answer(int fd)
{
	char byte;

	require(read(fd, &byte, 1) == 1, "the answer");
	close(fd);
}

PROBED static void fetch_rates(void)
{
	read_answer(ask_peer());
}

PROBED static void render_invoice(void)
{
	spin(UNIT_NS);
}

PROBED static void resize_image(void)
{
	spin(UNIT_NS / 4);
}

/* It waits for stdin to end, and then works for longer than that took. */
PROBED static void rebuild_index(void)
{
	const long start = now_ns();

	log_event("stalling", "'time_ns': %ld", start);
	poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1);

	const long work_ns = UNIT_NS + now_ns() - start;

	log_event("working", "'duration_ns': %ld", work_ns);
	spin(work_ns);
}

static const struct {
	const char *path;
	void (*handle)(void);
} routes[] = {
	{"/rates", fetch_rates},
	{"/invoice", render_invoice},
	{"/image", resize_image},
	{"/index", rebuild_index},
};

PROBED static void serve(struct job job)
{
	for (size_t i = 0; i < sizeof(routes) / sizeof(*routes); i++)
		if (!strcmp(job.path, routes[i].path))
			routes[i].handle();
	reply(job.fd, strcmp(job.path, "/large") ? 0 : LARGE_BYTES);
}

static bool read_request(int fd, struct job *job)
{
	char text[512] = "";

	job->fd = fd;
	if (read(fd, text, sizeof(text) - 1) > 0 && sscanf(text, "GET %27s", job->path) == 1)
		return true;
	close(fd);
	return false;
}

static void *run_connection(void *fd)
{
	for (struct job job; read_request((int)(long)fd, &job);)
		serve(job);
	return NULL;
}

static void watch(int fd)
{
	require(fd >= 0 && fd < MAX_FILES &&
			!epoll_ctl(epoll, EPOLL_CTL_ADD, fd,
				   &(struct epoll_event){EPOLLIN, {.fd = fd}}),
		"epoll_ctl");
}

static void serve_on_loop(struct job job)
{
	if (strcmp(job.path, "/rates") != 0) {
		serve(job);
		return;
	}

	const int fd = ask_peer();

	client_of[fd] = job.fd;
	watch(fd);
}

static void run_loop(void (*dispatch)(struct job))
{
	struct epoll_event event;
	struct job job;

	epoll = epoll_create1(0);
	watch(listener);
	for (;;) {
		const int fd = epoll_wait(epoll, &event, 1, -1) == 1 ? event.data.fd : -1;

		if (fd == listener) {
			watch(accept(listener, NULL, NULL));
		} else if (fd >= 0 && client_of[fd]) {
			read_answer(fd);
			reply(client_of[fd], 0);
			client_of[fd] = 0;
		} else if (fd >= 0 && read_request(fd, &job)) {
			dispatch(job);
		}
	}
}

static int jobs_pipe[2];

static void put_in_pipe(struct job job)
{
	require(write(jobs_pipe[1], &job, sizeof(job)) == sizeof(job), "write");
}

static void *work_from_pipe(void *unused)
{
	for (struct job job; read(jobs_pipe[0], &job, sizeof(job)) == sizeof(job);)
		serve(job);
	return unused;
}

static struct {
	pthread_mutex_t lock;
	pthread_cond_t filled;
	struct job jobs[MAX_FILES];
	size_t put, taken;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER};

static void put_in_queue(struct job job)
{
	pthread_mutex_lock(&queue.lock);
	queue.jobs[queue.put++ % MAX_FILES] = job;
	pthread_mutex_unlock(&queue.lock);
	pthread_cond_signal(&queue.filled);
}

static void *work_from_queue(void *unused)
{
	for (;;) {
		pthread_mutex_lock(&queue.lock);
		while (queue.taken == queue.put)
			pthread_cond_wait(&queue.filled, &queue.lock);

		const struct job job = queue.jobs[queue.taken++ % MAX_FILES];

		pthread_mutex_unlock(&queue.lock);
		serve(job);
	}
	return unused;
}

static void run_pool(void *(*work)(void *), void (*dispatch)(struct job))
{
	for (int i = 0; i < WORKERS; i++)
		start_thread(work, 0, "worker");
	run_loop(dispatch);
}

PROBED static void *run_decoy(void *unused)
{
	for (;;) {
		spin(MS);
		sleep_ns(4 * MS);
	}
	return unused;
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	const int small = 16384;

	require(argc > 1, "a model");
	peer = argv[2];
	listener = socket(AF_INET, SOCK_STREAM, 0);
	require(!setsockopt(listener, SOL_SOCKET, SO_SNDBUF, &small, sizeof(small)) &&
			!bind(listener, (struct sockaddr *)&address, size) &&
			!listen(listener, 64) &&
			!getsockname(listener, (struct sockaddr *)&address, &size) &&
			!pipe(jobs_pipe),
		"listen");
	start_thread(run_decoy, 0, "decoy");
	log_event("ready", "'port': %d", ntohs(address.sin_port));
	if (!strcmp(argv[1], "loop"))
		run_loop(serve_on_loop);
	if (!strcmp(argv[1], "pipe-pool"))
		run_pool(work_from_pipe, put_in_pipe);
	if (!strcmp(argv[1], "queue-pool"))
		run_pool(work_from_queue, put_in_queue);
	for (;;)
		start_thread(run_connection, accept(listener, NULL, NULL), "connection");
}
