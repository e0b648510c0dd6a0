/* What each parser remembers between two pieces of a connection's bytes. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define SHAPE_SIZE 256
#define VERB_SIZE 24

struct shape {
	__u64 hash; /* never 0 */
	__u32 size; /* less than SHAPE_SIZE; zeros follow the text */
	__u32 is_cut;
	char text[SHAPE_SIZE + 8];
};

/* One direction of a connection. */
struct protocol_stream {
	__u64 skip;   /* bytes to pass over, which need not be seen */
	__u64 word;   /* up to 8 bytes being gathered, the first one lowest */
	__u64 number; /* being parsed, or counted down */
	__u8 step;    /* from the parser's own enum; 0 is between messages */
	__u8 gathered;
	bool resumes; /* the parser is called after the skip, even if no byte follows */
	__u8 flags;   /* the parser's own */
	__u32 values; /* Redis: how many the message still holds */
};

/* In upper case, and padded with zeros. */
struct verb {
	union {
		char text[32];
		__u64 words[4];
	};
	__u32 size;
};

struct path_shaper {
	__u16 start; /* of the segment, in the draft */
	__u8 segments;
	__u8 size;
	__u8 previous;
	__u8 letters; /* in a row */
	__u8 consonants;
	__u8 capitals;
	bool is_version;
	bool is_hexadecimal;
	bool is_id;
};

struct http_parser {
	/* A bit for each request that awaits its reply, the oldest lowest. */
	__u64 heads;
	__u64 connects;
	struct path_shaper path;
	__u16 status; /* of the reply being sent */
	bool is_shaping;
	bool is_streaming; /* the reply is an event stream, whose window has ended */
};

struct sql_lexer {
	__u64 tag; /* hashes of a dollar quote's tag, and of what may close it */
	__u64 closing_tag;
	__u32 lists; /* a bit for each depth at which a comma leaves out the rest */
	__u16 seen;
	__u16 word_start; /* these three are places in the shape */
	__u16 digits_start;
	__u16 list_end; /* or 0, if nothing is being left out */
	__u16 comments; /* how deeply nested */
	__u8 half;	/* of what opens or closes one */
	__u8 mode;
	__u8 token; /* the last one */
	__u8 previous;
	__u8 depth;
	__u8 list_depth;
	__u8 digits;
	__u8 setting;
	bool after_space;
	bool is_quoted;
	bool has_escapes;
};

struct postgres_parser {
	struct sql_lexer sql;
	__u64 name;	  /* the hash of the statement's name in this message */
	__u64 draft_name; /* and of the one whose shape is in the draft, or 0 */
	__u8 type;	  /* of the client's message */
	__u8 shaped;
	bool is_starting;
	bool is_named;
	bool awaits_sync;
	bool is_extended;
	bool is_copying;
};

struct redis_parser {
	__u8 word;	    /* which of the command's words comes next, up to 2 */
	__u8 then_unpaired; /* enum protocol_unpaired: what follows the replies that are owed */
	bool is_shaping;
};

struct tls_parser {
	__u16 first_ticket; /* its size */
	__u8 stage;
	__u8 records; /* in this stage */
	__u8 requests;
	__u8 startup_records; /* how many more may be PostgreSQL's start-up */
	bool is_postgres;
	bool is_before_1_3;
	bool server_said_hello; /* in its last handshake record */
	bool offers_http2;
};
