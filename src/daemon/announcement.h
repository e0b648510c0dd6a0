/*
 * How `watch` finds a daemon: by a small BPF map that names its output folder and its rules. The
 * map needs no bpffs and no listener, and goes when the daemon does, however that ends.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"
#include "daemon/config.h"

struct daemon_announcement {
	uint32_t id; /* of its map */
	char *output;
	struct string_list rules;
};

/* Replaces *FD, or -1, by one to keep open while CONFIG is in force. A failure is only logged. */
void announcement_renew(int *fd, const char *output, const struct config *config);

/*
 * Steps FOUND, which starts zeroed, to the next that was published in this pid namespace. Returns
 * 1, or 0 if there is none yet; a later call goes on from there.
 */
int announcement_next(struct daemon_announcement *found, struct error *error);
bool announcement_stands(uint32_t id);
void announcement_free(struct daemon_announcement *announcement);
