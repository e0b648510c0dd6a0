/*
 * A read-only HTTP server with bounds on all that a client can use up. Each connection has a thread
 * of its own and serves one request, so a slow client holds up nothing else.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "daemon/address.h"

#define HTTP_MAX_CONNECTIONS 64

struct http;
struct MHD_Connection;

struct http_reply {
	unsigned int status;	  /* 200 unless the handler changes it */
	const char *content_type; /* plain text unless the handler changes it */
	FILE *body;
};

/* Answers GET and HEAD, on the connection's thread. */
struct http_handler {
	void (*serve)(struct http_handler *handler, struct MHD_Connection *connection,
		      const char *path, struct http_reply *reply);
};

/* These are for the main thread. There is no socket and no thread before http_listen(). */
struct http *http_new(struct http_handler *handler);
void http_free(struct http *http);
/* Moves the listener, or closes it for a zeroed ADDRESS. On failure the old one stays. */
int http_listen(struct http *http, const struct address *address, struct error *error);
/* What to poll for http_accept(), or -1. */
int http_fd(const struct http *http);
void http_accept(struct http *http);
/* Hangs up on clients that have run out of time. Call it about once a second. */
void http_expire(struct http *http);

/* For handlers: sleeps until DEADLINE. False if the client has left or the server is stopping. */
bool http_wait(struct MHD_Connection *connection, uint64_t deadline);
