/* The address space of a running process, as /proc shows it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct proc_mapping {
	uint64_t start;
	uint64_t length;
	uint64_t file_offset;
	uint64_t device;
	uint64_t inode;
	bool executable;
	const char *name;
};

struct proc_maps {
	FILE *file;
	char *line;
	size_t line_size;
	uint32_t tid; /* a thread that is alive; the first one need not be */
};

/* Returns 0 or a negative errno: -ENODATA if the process has no address space. */
int proc_maps_open(struct proc_maps *maps, uint32_t pid);
/* The mapping's name lasts until the next call. */
bool proc_maps_next(struct proc_maps *maps, struct proc_mapping *mapping);
void proc_maps_close(struct proc_maps *maps);

/* Whom to ask /proc about PID: itself, or another of its threads if the first has ended. */
uint32_t proc_live_thread(uint32_t pid);
/* Opens /proc/TID/NAME, such as "mem", for reading; or returns -1. */
int proc_entry_open(uint32_t tid, const char *name);
/* Opens the file of the mapping with exactly these bounds, as untrusted_open() does. */
int mapped_file_open(uint32_t tid, uint64_t start, uint64_t end);

/* The length of a mapping's NAME without the kernel's " (deleted)". */
size_t mapped_path_length(const char *name);
