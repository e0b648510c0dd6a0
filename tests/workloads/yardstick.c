/*
 * Fixed work, for comparing what perfgate costs in C and under each runtime. Reads lines of
 * "SHAPE COUNT", and logs the time that each took:
 *   deep      COUNT units of work under 50 different functions, between getppid() and getsid()
 *   requests  COUNT requests to itself over loopback
 */
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "workload.h"

#define REQUEST "GET /items HTTP/1.1\r\nHost: shop\r\n\r\n"
#define REPLY "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
#define STEPS_PER_UNIT 20000

static PROBED void work(long count)
{
	burn(count * STEPS_PER_UNIT);
}

#define CALLER(name, callee)                                                                       \
	static PROBED void name(long count)                                                        \
	{                                                                                          \
		callee(count);                                                                     \
	}
#define FIVE_CALLERS(name, callee)                                                                 \
	CALLER(name##1, callee)                                                                    \
	CALLER(name##2, name##1)                                                                   \
	CALLER(name##3, name##2)                                                                   \
	CALLER(name##4, name##3)                                                                   \
	CALLER(name, name##4)
#define MANY_CALLERS(name, callee)                                                                 \
	FIVE_CALLERS(name##_a, callee)                                                             \
	FIVE_CALLERS(name##_b, name##_a)                                                           \
	FIVE_CALLERS(name##_c, name##_b)                                                           \
	FIVE_CALLERS(name##_d, name##_c)                                                           \
	FIVE_CALLERS(name, name##_d)

MANY_CALLERS(inner, work)
MANY_CALLERS(outer, inner)

static void requests(long count)
{
	struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	const int listener = socket(AF_INET, SOCK_STREAM, 0);
	const int client = socket(AF_INET, SOCK_STREAM, 0);
	char buffer[256];

	if (listener < 0 || client < 0 || bind(listener, &address, size) || listen(listener, 1) ||
	    getsockname(listener, &address, &size) || connect(client, &address, size))
		abort();

	const int server = accept(listener, NULL, NULL);

	for (long i = 0; i < count; i++)
		if (server < 0 || send(client, REQUEST, strlen(REQUEST), 0) < 0 ||
		    recv(server, buffer, sizeof(buffer), 0) < 0 ||
		    send(server, REPLY, strlen(REPLY), 0) < 0 ||
		    recv(client, buffer, sizeof(buffer), 0) < 0)
			abort();
	close(client);
	close(server);
	close(listener);
}

int main(void)
{
	log_event("ready", "'pid': %d", getpid());
	for (char line[64]; fgets(line, sizeof(line), stdin);) {
		const long count = strtol(line + strcspn(line, " "), NULL, 10);
		const long start = now_ns();

		if (!strncmp(line, "deep", strlen("deep"))) {
			getppid();
			outer(count);
			getsid(0);
		} else {
			requests(count);
		}
		log_event("done", "'ns': %ld", now_ns() - start);
	}
	return 0;
}
