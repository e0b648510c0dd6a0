/* The main thread accepts, so a reload can move the listener without waiting for any client. */
#include "daemon/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>

#include "abi.h"
#include "os/clock.h"
#include "base/log.h"
#include "base/vec.h"

#define MAX_REQUEST_BYTES ((size_t)16 * 1024)
/* The library reads into half of this, and needs room beside the request to index and answer it. */
#define CONNECTION_BYTES (4 * MAX_REQUEST_BYTES)
#define REQUEST_PATIENCE_NS (5 * NS_PER_S)
#define REPLY_PATIENCE_NS (30 * NS_PER_S)
/* Room for connections that were hung up on, and whose threads have yet to end. */
#define CLOSING_CONNECTIONS 64

struct http_client {
	int fd;
	uint64_t deadline; /* PG_NEVER while a handler serves it */
};

struct http {
	struct http_handler *handler;
	struct MHD_Daemon *server;
	struct address address;
	int listener;
	bool out_of_descriptors;
	pthread_mutex_t lock;
	VEC(struct http_client) clients; /* oldest first, without those that were hung up on */
};

static int fd_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void forget(struct http *http, struct http_client *client)
{
	const struct http_client *end = http->clients.items + --http->clients.count;

	memmove(client, client + 1, (end - client) * sizeof(*client));
}

static void hang_up(struct http *http, struct http_client *client)
{
	shutdown(client->fd, SHUT_RDWR);
	forget(http, client);
}

/* When all places are taken the oldest idler goes, so idlers cannot lock a scraper out. */
static void admit(struct http *http, int fd)
{
	vec_push(&http->clients, (struct http_client){fd, now_ns() + REQUEST_PATIENCE_NS});
	if (http->clients.count <= HTTP_MAX_CONNECTIONS)
		return;

	struct http_client *oldest = http->clients.items;

	while (oldest->deadline == PG_NEVER)
		oldest++;
	hang_up(http, oldest);
}

static struct http_client *find_client(const struct http *http, int fd)
{
	vec_for_each(client, &http->clients)
		if (client->fd == fd)
			return client;
	return NULL;
}

/* The library closes a descriptor only after it has reported the connection as closed. */
static void on_connection(void *context, struct MHD_Connection *connection, void **state,
			  enum MHD_ConnectionNotificationCode code)
{
	struct http *http = context;
	int fd = fd_of(connection);

	(void)state;
	pthread_mutex_lock(&http->lock);

	struct http_client *client = find_client(http, fd);

	if (client)
		forget(http, client);
	if (code == MHD_CONNECTION_NOTIFY_STARTED)
		admit(http, fd);
	pthread_mutex_unlock(&http->lock);
}

static void set_deadline(struct http *http, struct MHD_Connection *connection, uint64_t deadline)
{
	pthread_mutex_lock(&http->lock);

	struct http_client *client = find_client(http, fd_of(connection));

	if (client)
		client->deadline = deadline;
	pthread_mutex_unlock(&http->lock);
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, const struct http_reply *reply,
				  char *body, size_t size)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE);

	if (!response) {
		free(body);
		return MHD_NO;
	}
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->content_type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	if (reply->status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

	enum MHD_Result result = MHD_queue_response(connection, reply->status, response);

	MHD_destroy_response(response);
	return result;
}

/* It replies as soon as the headers are in, so no request body is ever read. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *upload,
				  size_t *upload_size, /* NOLINT(readability-non-const-parameter) */
				  void **state)
{
	struct http *http = context;
	char *body = NULL;
	size_t size = 0;
	struct http_reply reply = {MHD_HTTP_OK, "text/plain; charset=utf-8",
				   open_memstream(&body, &size)};

	(void)version, (void)upload, (void)upload_size, (void)state;
	if (!reply.body)
		return MHD_NO;
	if (!strcmp(method, MHD_HTTP_METHOD_GET) || !strcmp(method, MHD_HTTP_METHOD_HEAD)) {
		set_deadline(http, connection, PG_NEVER);
		http->handler->serve(http->handler, connection, path, &reply);
		set_deadline(http, connection, now_ns() + REPLY_PATIENCE_NS);
	} else {
		reply.status = MHD_HTTP_METHOD_NOT_ALLOWED;
		fputs("perfgate's routes are read-only: use GET\n", reply.body);
	}
	if (fclose(reply.body)) {
		free(body);
		return MHD_NO;
	}
	return send_reply(connection, &reply, body, size);
}

static int start_server(struct http *http, struct error *error)
{
	if (http->server)
		return 0;
	http->server =
		MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
					 MHD_USE_ITC | MHD_USE_NO_LISTEN_SOCKET,
				 0, NULL, NULL, on_request, http, MHD_OPTION_CONNECTION_LIMIT,
				 (unsigned int)(HTTP_MAX_CONNECTIONS + CLOSING_CONNECTIONS),
				 MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
				 MHD_OPTION_NOTIFY_CONNECTION, on_connection, http, MHD_OPTION_END);
	return http->server ? 0 : error_errno(error, "cannot start the HTTP server");
}

struct http *http_new(struct http_handler *handler)
{
	struct http *http = xmalloc(sizeof(*http));

	*http = (struct http){
		.handler = handler, .listener = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
	return http;
}

void http_free(struct http *http)
{
	cleanup_fd(&http->listener);
	/* This shuts every connection down, which also ends each http_wait(). */
	if (http->server)
		MHD_stop_daemon(http->server);
	vec_free(&http->clients);
	free(http);
}

static int open_listener(struct http *http, const struct address *address, struct error *error)
{
	int listener = address_listen(address, error);
	struct error ignored;

	if (listener != -EADDRINUSE || http->listener < 0 ||
	    address->v4.sin_port != http->address.v4.sin_port)
		return listener;
	/* What is in the way may be the old listener: 127.0.0.1 and 0.0.0.0 overlap. */
	close(take_fd(&http->listener));
	listener = address_listen(address, error);
	if (listener < 0)
		http->listener = address_listen(&http->address, &ignored);
	return listener;
}

static void announce(int listener)
{
	struct address bound = {.size = sizeof(bound.v6)};

	getsockname(listener, &bound.any, &bound.size);

	auto_free char *text = address_text(&bound);

	log_line(NULL, "listening on http://%s", text);
}

int http_listen(struct http *http, const struct address *address, struct error *error)
{
	int listener = -1;

	if (address_equal(address, &http->address) && http->listener >= 0)
		return 0;
	if (address->size) {
		listener = start_server(http, error) ?: open_listener(http, address, error);
		if (listener < 0)
			return listener;
		announce(listener);
	}
	cleanup_fd(&http->listener);
	http->listener = listener;
	http->address = *address;
	return 0;
}

int http_fd(const struct http *http)
{
	return http->out_of_descriptors ? -1 : http->listener;
}

void http_accept(struct http *http)
{
	struct address peer = {.size = sizeof(peer.v6)};
	int fd = accept4(http->listener, &peer.any, &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC);

	/* The library takes the descriptor, and closes it when it is full. */
	if (fd >= 0)
		MHD_add_connection(http->server, fd, &peer.any, peer.size);
	else
		http->out_of_descriptors = errno == EMFILE || errno == ENFILE;
}

void http_expire(struct http *http)
{
	uint64_t now = now_ns();

	http->out_of_descriptors = false;
	pthread_mutex_lock(&http->lock);
	for (size_t i = http->clients.count; i-- > 0;)
		if (http->clients.items[i].deadline < now)
			hang_up(http, &http->clients.items[i]);
	pthread_mutex_unlock(&http->lock);
}

bool http_wait(struct MHD_Connection *connection, uint64_t deadline)
{
	struct pollfd client = {.fd = fd_of(connection), .events = POLLRDHUP};
	uint64_t now = now_ns();

	do {
		const struct timespec timeout = timespec_of(deadline > now ? deadline - now : 0);

		if (ppoll(&client, 1, &timeout, NULL) > 0)
			return false;
	} while ((now = now_ns()) < deadline);
	return true;
}
