/* The output folder: names the captures, and holds them within the disk limit. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct output_folder;
struct output_hold;

/* A zeroed one is empty. */
struct locked_folder {
	char *path;
	int fd;
};

struct output_usage {
	uint64_t bytes;
	uint64_t limit;
	uint64_t captures_deleted;
};

struct output_folder *output_new(void);
void output_free(struct output_folder *output);

/* Creates the folder NAME and locks other daemons out of it, but does not use it yet. */
int output_claim(const struct output_folder *output, const char *name, struct locked_folder *folder,
		 struct error *error);
void locked_folder_free(struct locked_folder *folder);
/* Takes FOLDER, and leaves it empty. On the thread that calls output_claim(). */
void output_configure(struct output_folder *output, struct locked_folder *folder, uint64_t limit);

/* Names a new capture, which is never deleted before output_release(). The caller frees *PATH. */
int output_reserve(struct output_folder *output, const char *rule, char **path,
		   struct error *error);
void output_release(struct output_folder *output, const char *path);
/* Whether a reserved capture has outgrown its share of the limit, or the output has moved. */
bool output_wants_rotation(struct output_folder *output, const char *path);

/* Until output_let_go(), no capture of RULE that is open now or later is deleted. */
struct output_hold *output_hold(struct output_folder *output, const char *rule);
void output_let_go(struct output_folder *output, struct output_hold *hold);

/* Measures, and deletes the oldest captures as needed. Returns when to do so again. */
uint64_t output_enforce(struct output_folder *output, uint64_t now);
struct output_usage output_usage(struct output_folder *output);
