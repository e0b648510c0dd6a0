/* A named rule's pins, BPFFS/perfgate/NAME/, and who owns them. */
#pragma once

#include <pins.h> /* that of bpf/ */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct pins;

struct pinned_maps {
	int enabler;
	int windows;
	int stats;
	int events;
};

/*
 * Takes the name for as long as this process lives. Clears stale pins; refuses a live owner.
 * With a NULL BPFFS nothing is taken or pinned, and a small map announces the rule instead. Nothing
 * makes such a name unique, so `status` shows it but `ctl` does not steer by it.
 */
int pins_claim(const char *bpffs, const char *name, struct pins **pins, struct error *error);
int pins_publish(struct pins *pins, const struct pinned_maps *maps, struct error *error);
/* Removes the pins and their folder. NULL is allowed. */
void pins_release(struct pins *pins);

/* The rest is for control.c. */

#define PINS_NAME_SIZE 72

struct pins_view {
	bool live; /* false: its owner died, and the values are the last that it wrote */
	struct pg_enabler enabler;
	struct pg_stats stats;
};

/* BPFFS/perfgate, once BPFFS is known to be one, and NAME, unless it is NULL, to be valid. */
int pins_find_root(const char *bpffs, const char *name, char **root, struct error *error);
int pins_read_value(const char *folder, const char *pin, void *value, size_t size);
/* Whether this map announces a rule of this process's pid namespace. */
bool pins_read_announcement(uint32_t map_id, char name[PINS_NAME_SIZE], struct pins_view *view);
/* "cannot ACTION PATH", for errno. It is never -ENOENT. */
int pins_error(const char *action, const char *path, struct error *error);
