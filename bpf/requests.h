/* What the loader and the socket hooks share. */
#pragma once

#include "abi.h"
#include "protocol/protocol.h"

#define PG_MAX_LISTENERS 4096
#define PG_REQUEST_CLAUSE 1 /* the key of the rule's condition and label in pg_clauses */

/* How often the rule's condition and label are looked at. */
enum pg_request_filter {
	PG_FILTER_NONE,
	PG_FILTER_LISTENERS, /* they depend on nothing else */
	PG_FILTER_REQUESTS,
};

/* The context in which they are. */
struct pg_request_values {
	__u32 port;
	char path[PG_ADDRESS_SIZE];
	char label[PG_LABEL_SIZE + 4];
	__u64 variables[PG_MAX_VARIABLES]; /* their addresses, or 0 */
};

/* An address at which the target listens, or has read from a connection. */
struct pg_listener {
	__u64 hash;		 /* of the text */
	struct pg_cgroup cgroup; /* of `pid` */
	__u32 length;
	__u32 port;  /* 0 for a unix socket */
	__u32 pid;   /* the last of the target's to be found with it */
	__u8 shared; /* with a process outside the target */
	__u8 has_requests;
	__u8 has_replies;
	__u8 inferred;
	char text[PG_ADDRESS_SIZE];
};

struct pg_requests_state {
	__u32 epoch;	  /* changes while the hooks are away, which spoils all that was parsed */
	__u32 slot_count; /* no later slot has ever been used */
	__u64 missed;	  /* reads and sends that found their connection busy */
	__u64 unpaired[UNPAIRED_COUNT];
};
