/* A user's own BPF object (--bpf): vetted, loaded against the rule's public maps, and attached. */
#pragma once

#include "base/error.h"
#include "model/notice.h"

struct user_object;

/* Descriptors of the maps that gate.bpf.h declares. */
struct public_maps {
	int switches;
	int queues;
	int wakeups;
};

/* Reads and vets the file, and loads nothing. A missing one is -ENOENT. */
int user_object_open(const char *path, struct notifier *notifier, struct user_object **out,
		     struct error *error);
/* It must be detached. NULL is allowed. */
void user_object_close(struct user_object *user);

bool user_object_flips_switches(const struct user_object *user);
bool user_object_probes_user_code(const struct user_object *user);

int user_object_load(struct user_object *user, const struct public_maps *maps, struct error *error);
/* One thread at a time calls these two. */
int user_object_attach(struct user_object *user, struct error *error);
void user_object_detach(struct user_object *user);
/* Detaches from each file that a writer waits for, and attaches again to those that are whole. */
void user_object_yield_to_writers(struct user_object *user, struct notifier *notifier);
bool user_object_waits_for_writer(const struct user_object *user);
