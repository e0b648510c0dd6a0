/* Whoever ran the command: their terminal, and who they were before sudo. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* -1 unless perfgate is root through sudo, so that fchown() then changes nothing. */
struct owner {
	uid_t user;
	gid_t group;
};

struct owner sudo_owner(void);

/* Whether FD is a terminal that knows escape sequences. */
bool terminal_can_draw(int fd);
/* 0 unless FD is a terminal that knows its width. */
size_t terminal_width(int fd);
bool wants_colour(int fd);
bool stdout_wants_colour(void);
/* Fails if anything that was printed to stdout could not be written. */
int stdout_finish(struct error *error);

/* Prints ERROR on stderr, and returns STATUS. */
int complain(int status, const struct error *error);
