/* The kernel's list of its own symbols, and of its modules. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/text.h"

struct kallsyms {
	FILE *file; /* or NULL, which reads as empty */
	/* The symbol that was read last. */
	uint64_t address; /* 0 if the kernel hides it */
	bool is_code;
	const char *name;
	const char *module; /* "[ext4]", or "" for the kernel itself */

	char line[1024];
	char buffer[16384]; /* by itself, stdio reads /proc a kilobyte at a time */
};

/* False, with errno set, if it cannot be opened. Either way, LIST is to be closed. */
bool kallsyms_open(struct kallsyms *list);
/* Skips the data in the kernel's own image, and the labels of the padding before each function. */
bool kallsyms_next(struct kallsyms *list);
/* Of BPF. They come after the functions of the kernel and its modules. */
bool kallsyms_is_at_program(const struct kallsyms *list);
/* As kallsyms_next(), with that data. */
bool kallsyms_next_of_any_kind(struct kallsyms *list);
void kallsyms_close(struct kallsyms *list);

/* Adds the name of every function but BPF programs. False, with errno set, if they cannot be read.
 */
bool kallsyms_list_functions(struct string_list *names);
/* Without them, kernel frames cannot be named or cut. */
bool kallsyms_shows_addresses(void);
/* Changes whenever a module is loaded or unloaded. */
uint64_t kernel_modules_hash(void);
bool kernel_has_kprobes(void);
