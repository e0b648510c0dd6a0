/* Build flags: -luring */
/*
 * A server whose requests say how to serve them. It logs each with the times around its last send.
 *
 * A line of input opens a listener: "ADDRESS OPTION...". The address is an IP address, a path or
 * @NAME. The options are a way to read, "split" to read on one thread and reply on another, "fork"
 * for a process for each connection, "greet", "sink" to read and never reply, "backlog0", and
 * "netns" for a network namespace of its own, which the logged thread is in.
 *
 * A request is "METHOD /NAME?STEP,STEP... HTTP/1.1" with its headers and body, or else the one line
 * "#NAME?STEP,STEP...". See parse_step() for the steps.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/un.h>

#include "workload.h"

#define MOST_BYTES (8L << 20)
#define PAGE 4096

struct connection {
	int fd;
	char options[128];
	struct io_uring ring;
	bool has_ring;
	int handover[2];
	size_t held;
	char input[4096];
};

struct request {
	char name[32];
	char way[16]; /* to send */
	bool is_http;
	long status, sleep_ms, spin_ms, pages, size, parts, gap_ms, rest_ms;
	long never, hang_up, no_length, no_block, quiet;
	long read_ns, sending_ns, sent_ns;
	int reader;
};

static char *body;
static int body_file;

static bool has(const struct connection *connection, const char *option)
{
	return strstr(connection->options, option);
}

static struct io_uring_sqe *next_entry(struct connection *connection)
{
	require(connection->has_ring || !io_uring_queue_init(4, &connection->ring, 0), "io_uring");
	connection->has_ring = true;
	return io_uring_get_sqe(&connection->ring);
}

static long complete(struct connection *connection)
{
	struct io_uring_cqe *done;

	io_uring_submit(&connection->ring);
	while (io_uring_wait_cqe(&connection->ring, &done))
		;

	const long result = done->res;

	io_uring_cqe_seen(&connection->ring, done);
	return result;
}

static long read_by_splice(int fd, char *to, size_t room)
{
	int ends[2];

	require(!pipe(ends), "pipe");

	long size = splice(fd, NULL, ends[1], NULL, room, 0);

	if (size > 0)
		size = read(ends[0], to, size);
	close(ends[0]);
	close(ends[1]);
	return size;
}

static long read_some(struct connection *connection, char *to, size_t room)
{
	struct iovec vectors[] = {{to, room > 3 ? 3 : room}, {to + 3, room > 3 ? room - 3 : 0}};
	struct msghdr message = {.msg_iov = vectors, .msg_iovlen = 2};
	const int fd = connection->fd;

	if (has(connection, "peek"))
		recv(fd, to, room, MSG_PEEK);
	if (has(connection, "uring")) {
		if (has(connection, "uringmsg"))
			io_uring_prep_recvmsg(next_entry(connection), fd, &message, 0);
		else if (has(connection, "uringrw"))
			io_uring_prep_read(next_entry(connection), fd, to, room, 0);
		else
			io_uring_prep_recv(next_entry(connection), fd, to, room, 0);
		return complete(connection);
	}
	if (has(connection, "readv"))
		return readv(fd, vectors, 2);
	if (has(connection, "recvmsg"))
		return recvmsg(fd, &message, 0);
	if (has(connection, "recv"))
		return recv(fd, to, room, 0);
	if (has(connection, "splice"))
		return read_by_splice(fd, to, room);
	return read(fd, to, has(connection, "bytewise") ? 1 : room);
}

static long send_by_splice(int fd, size_t size)
{
	int ends[2];

	require(!pipe(ends), "pipe");

	const long sent =
		splice(ends[0], NULL, fd, NULL, write(ends[1], body, size < PAGE ? size : PAGE), 0);

	close(ends[0]);
	close(ends[1]);
	return sent;
}

/* Only the body is in a file. */
static long send_some(struct connection *connection, const char *way, char *from, size_t size)
{
	struct iovec vectors[] = {{from, size / 2}, {from + size / 2, size - size / 2}};
	struct msghdr message = {.msg_iov = vectors, .msg_iovlen = 2};
	const bool is_body = from >= body && from < body + MOST_BYTES;
	const int fd = connection->fd;

	if (!strncmp(way, "uring", 5)) {
		if (!strcmp(way, "uringmsg"))
			io_uring_prep_sendmsg(next_entry(connection), fd, &message, 0);
		else if (!strcmp(way, "uringrw"))
			io_uring_prep_write(next_entry(connection), fd, from, size, 0);
		else
			io_uring_prep_send(next_entry(connection), fd, from, size, 0);
		return complete(connection);
	}
	if (!strcmp(way, "writev"))
		return writev(fd, vectors, 2);
	if (!strcmp(way, "sendmsg"))
		return sendmsg(fd, &message, 0);
	if (!strcmp(way, "send"))
		return send(fd, from, size, 0);
	if (!strcmp(way, "sendfile") && is_body)
		return sendfile(fd, body_file, &(off_t){0}, size);
	if (!strcmp(way, "splice") && is_body)
		return send_by_splice(fd, size);
	return write(fd, from, size);
}

static void send_all(struct connection *connection, struct request *request, char *from, long size)
{
	while (size > 0) {
		request->sending_ns = now_ns();

		const long sent = send_some(connection, request->way, from, size);

		request->sent_ns = now_ns();
		if (sent < 0 && errno != EAGAIN)
			return;
		if (sent < 0)
			poll(&(struct pollfd){connection->fd, POLLOUT, 0}, 1, -1);
		from += sent > 0 ? sent : 0;
		size -= sent > 0 ? sent : 0;
	}
}

static void parse_step(struct request *request, const char *step)
{
	const struct {
		const char *name;
		long *value;
	} steps[] = {
		{"status", &request->status},	   {"sleep", &request->sleep_ms},
		{"spin", &request->spin_ms},	   {"touch", &request->pages},
		{"size", &request->size},	   {"parts", &request->parts},
		{"gap", &request->gap_ms},	   {"rest", &request->rest_ms},
		{"never", &request->never},	   {"hangup", &request->hang_up},
		{"nolength", &request->no_length}, {"noblock", &request->no_block},
		{"quiet", &request->quiet},
	};
	const size_t length = strcspn(step, "=");

	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++)
		if (strlen(steps[i].name) == length && !strncmp(step, steps[i].name, length))
			*steps[i].value = step[length] ? atol(step + length + 1) : 1;
	sscanf(step, "by=%15s", request->way);
}

static void consume(struct connection *connection, size_t size)
{
	connection->held -= size;
	memmove(connection->input, connection->input + size, connection->held);
	connection->input[connection->held] = 0;
}

static bool read_more(struct connection *connection, struct request *request)
{
	const long size = read_some(connection, connection->input + connection->held,
				    sizeof(connection->input) - 1 - connection->held);

	request->read_ns = request->read_ns ?: now_ns();
	connection->held += size > 0 ? size : 0;
	connection->input[connection->held] = 0;
	return size > 0;
}

static bool read_request(struct connection *connection, struct request *request)
{
	char *const input = connection->input;
	char steps[256] = "";
	const char *end;

	*request = (struct request){.status = 200, .size = 2, .parts = 1, .reader = gettid()};
	while (!(end = strstr(input, *input == '#' ? "\n" : "\r\n\r\n")))
		if (!read_more(connection, request))
			return false;
	request->is_http = *input != '#';
	sscanf(strpbrk(input, "/#") + 1, "%31[a-z]?%255[^ \n]", request->name, steps);
	for (char *rest = steps, *step; (step = strsep(&rest, ","));)
		parse_step(request, step);

	const char *length = memmem(input, end - input, "Length: ", 8);
	size_t upload = length ? atol(length + 8) : 0;

	consume(connection, end - input + (request->is_http ? 4 : 1));
	while (upload > connection->held) {
		upload -= connection->held;
		consume(connection, connection->held);
		if (!read_more(connection, request))
			return false;
	}
	consume(connection, upload);
	return true;
}

PROBED static void compute(const struct request *request)
{
	char *pages = mmap(NULL, (request->pages + 1) * PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(pages, request->pages * PAGE, MADV_NOHUGEPAGE);
	for (long i = 0; i < request->pages; i++)
		pages[i * PAGE] = 1;
	munmap(pages, (request->pages + 1) * PAGE);
	if (request->spin_ms)
		spin(request->spin_ms * MS);
}

PROBED static void serve(struct connection *connection, struct request *request)
{
	char head[128];
	const int head_size =
		request->no_length ? sprintf(head, "HTTP/1.0 %ld OK\r\n\r\n", request->status)
				   : sprintf(head, "HTTP/1.1 %ld OK\r\nContent-Length: %ld\r\n\r\n",
					     request->status, request->size * request->parts);

	if (request->sleep_ms)
		sleep_ns(request->sleep_ms * MS);
	if (request->pages || request->spin_ms)
		compute(request);
	if (request->no_block)
		fcntl(connection->fd, F_SETFL, O_NONBLOCK);
	if (request->is_http && !request->never)
		send_all(connection, request, head, head_size);
	for (long part = 0; part < request->parts && !request->never; part++) {
		if (part)
			sleep_ns(request->gap_ms * MS);
		send_all(connection, request, body, request->size);
	}
	if (request->no_block)
		fcntl(connection->fd, F_SETFL, 0);
	if (request->hang_up || request->no_length)
		shutdown(connection->fd, SHUT_WR);
	if (!request->quiet)
		log_event("request",
			  "'name': '%s', 'reader': %d, 'read_ns': %ld, 'sending_ns': %ld, "
			  "'sent_ns': %ld",
			  request->name, request->reader, request->read_ns, request->sending_ns,
			  request->sent_ns);
	if (request->rest_ms)
		sleep_ns(request->rest_ms * MS);
	while (request->never && !request->hang_up)
		pause();
}

static void *reply_in_turn(void *argument)
{
	struct connection *connection = argument;
	struct request request;

	while (read(connection->handover[0], &request, sizeof(request)) == sizeof(request))
		serve(connection, &request);
	return NULL;
}

static void read_and_hand_over(struct connection *connection)
{
	struct request request;
	pthread_t replier;

	require(!pipe(connection->handover), "pipe");
	require(!pthread_create(&replier, NULL, reply_in_turn, connection), "pthread_create");
	while (read_request(connection, &request))
		require(write(connection->handover[1], &request, sizeof(request)) > 0, "write");
	close(connection->handover[1]);
	pthread_join(replier, NULL);
	close(connection->handover[0]);
}

static void *converse(void *argument)
{
	struct connection *connection = argument;
	struct request request = {0};

	setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(connection->fd, SOL_SOCKET, SO_SNDBUF, &(int){1 << 16}, sizeof(int));
	if (has(connection, "greet"))
		send_all(connection, &request, "hello\n", 6);
	if (has(connection, "split"))
		read_and_hand_over(connection);
	while (has(connection, "sink") && read_more(connection, &request))
		consume(connection, connection->held);
	while (!has(connection, "split") && read_request(connection, &request))
		serve(connection, &request);
	close(connection->fd);
	if (connection->has_ring)
		io_uring_queue_exit(&connection->ring);
	log_event("closed", "'time_ns': %ld", now_ns());
	free(connection);
	return NULL;
}

static void enter_own_network(void)
{
	struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};

	require(!unshare(CLONE_NEWNET), "unshare");
	require(!ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &loopback), "loopback");
}

static int open_listener(const char *text, int backlog, int *port)
{
	union {
		struct sockaddr any;
		struct sockaddr_in ip4;
		struct sockaddr_in6 ip6;
		struct sockaddr_un local;
	} address = {0};
	socklen_t size = sizeof(address.ip6);

	if (inet_pton(AF_INET, text, &address.ip4.sin_addr)) {
		address.any.sa_family = AF_INET;
	} else if (inet_pton(AF_INET6, text, &address.ip6.sin6_addr)) {
		address.any.sa_family = AF_INET6;
	} else {
		address.any.sa_family = AF_UNIX;
		size = stpcpy(address.local.sun_path, text) - (char *)&address;
		if (*text == '@')
			address.local.sun_path[0] = 0;
	}

	const int fd = socket(address.any.sa_family, SOCK_STREAM, 0);

	require(!bind(fd, &address.any, size) && !listen(fd, backlog), text);
	getsockname(fd, &address.any, &size);
	*port = address.any.sa_family == AF_UNIX ? 0 : ntohs(address.ip4.sin_port);
	return fd;
}

/* "fd:N" is a listener that it has inherited. */
static void *listen_as_told(void *argument)
{
	struct connection model = {0};
	char address[108];
	int listener, port = 0;
	pthread_t thread;

	sscanf(argument, "%107s %127[^\n]", address, model.options);
	free(argument);
	if (has(&model, "netns"))
		enter_own_network();
	if (sscanf(address, "fd:%d", &listener) != 1)
		listener = open_listener(address, has(&model, "backlog0") ? 0 : 128, &port);
	log_event("listening", "'port': %d", port);
	for (;;) {
		model.fd = accept(listener, NULL, NULL);
		if (model.fd < 0)
			continue;

		struct connection *connection =
			memcpy(malloc(sizeof(model)), &model, sizeof(model));

		if (!has(&model, "fork")) {
			require(!pthread_create(&thread, NULL, converse, connection), "a thread");
			pthread_detach(thread);
			continue;
		}
		if (!fork()) {
			converse(connection);
			_exit(0);
		}
		close(model.fd);
		free(connection);
	}
}

int main(void)
{
	char line[256];
	pthread_t thread;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	body_file = memfd_create("body", 0);
	require(!ftruncate(body_file, MOST_BYTES), "ftruncate");
	body = mmap(NULL, MOST_BYTES, PROT_READ, MAP_SHARED, body_file, 0);
	log_event("ready", "'time_ns': %ld", now_ns());
	while (fgets(line, sizeof(line), stdin))
		require(!pthread_create(&thread, NULL, listen_as_told, strdup(line)), "a thread");
	_exit(0);
}
