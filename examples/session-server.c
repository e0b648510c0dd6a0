/*
 * A web server with a rare slow request, and a client that loads it.
 *
 *     session-server [REQUESTS]      20000 unless given; with 0, it runs until it is killed
 *
 * Every request signs a token, and that is where an ordinary profile says the time goes. The slow
 * requests have another cause: the login that finds the session table full has to make room in it.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGE_SIZE 256
#define MAX_SESSIONS 8000
#define EVICTED_AT_ONCE 2000

/* Keeps a function whole and under its own name, as if it were in another file. */
#define SEPARATE __attribute__((noinline))

struct session {
	uint64_t token;
	uint64_t last_used;
};

struct session sessions[MAX_SESSIONS];
static size_t session_count = MAX_SESSIONS - EVICTED_AT_ONCE;
static unsigned long request_count = 20000;

uint64_t sign_token(uint64_t user);
void evict_oldest_sessions(void);
uint64_t handle_request(const char *request);

SEPARATE uint64_t sign_token(uint64_t user)
{
	uint64_t token = user;

	for (int round = 0; round < 50000; round++)
		token = (token ^ token >> 29) * 0x9e3779b97f4a7c15 + 1;
	return token;
}

/* The fault: it searches the whole table again for each session that it evicts. */
SEPARATE void evict_oldest_sessions(void)
{
	for (int evicted = 0; evicted < EVICTED_AT_ONCE; evicted++) {
		size_t oldest = 0;

		for (size_t i = 1; i < session_count; i++)
			if (sessions[i].last_used < sessions[oldest].last_used)
				oldest = i;
		sessions[oldest] = sessions[--session_count];
	}
}

SEPARATE uint64_t handle_request(const char *request)
{
	static uint64_t requests;
	const uint64_t token = sign_token(++requests);

	if (strncmp(request, "POST /login ", strlen("POST /login ")) != 0)
		return token;
	if (session_count == MAX_SESSIONS)
		evict_oldest_sessions();
	sessions[session_count++] = (struct session){token, requests};
	return token;
}

/* No message has a body, so each ends at its empty line. */
static bool receive(int connection, char *message)
{
	size_t size = 0;

	do {
		const ssize_t count = read(connection, message + size, MESSAGE_SIZE - 1 - size);

		if (count <= 0)
			return false;
		size += count;
		message[size] = '\0';
	} while (!strstr(message, "\r\n\r\n"));
	return true;
}

static int serve(int connection)
{
	char request[MESSAGE_SIZE];

	while (receive(connection, request)) {
		const unsigned long long token = handle_request(request);

		if (dprintf(connection, "HTTP/1.1 204 No Content\r\nToken: %llx\r\n\r\n", token) <
		    0)
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static void *send_requests(void *end)
{
	const int connection = *(const int *)end;
	char reply[MESSAGE_SIZE];

	for (unsigned long i = 0; i < request_count || !request_count; i++) {
		const int sent = i % 2 ? dprintf(connection, "GET /items/%lu HTTP/1.1\r\n\r\n", i)
				       : dprintf(connection, "POST /login HTTP/1.1\r\n\r\n");

		if (sent < 0 || !receive(connection, reply))
			break;
	}
	close(connection);
	return NULL;
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct sockaddr *name = (struct sockaddr *)&address;
	socklen_t size = sizeof(address);
	const int listener = socket(AF_INET, SOCK_STREAM, 0);
	int client_end = socket(AF_INET, SOCK_STREAM, 0);
	pthread_t client;

	if (argc > 1)
		request_count = strtoul(argv[1], NULL, 10);
	if (bind(listener, name, size) || listen(listener, 1) ||
	    getsockname(listener, name, &size) || connect(client_end, name, size) ||
	    pthread_create(&client, NULL, send_requests, &client_end)) {
		perror("session-server");
		return EXIT_FAILURE;
	}

	const int connection = accept(listener, NULL, NULL);
	const int status = serve(connection);

	close(connection);
	pthread_join(client, NULL);
	return status;
}
