/* Reads the DWARF of an untrusted file into memory, uncompressed and within a budget. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_DEBUG_BYTES (512ULL << 20) /* uncompressed, for all files together */

/* A zeroed one is empty. */
struct dwarf_file {
	Elf *elf;
	Dwarf *dwarf;
	uint64_t bytes;		   /* its part of the budget */
	uint8_t *unpacked;	   /* the sections that zstd had compressed */
	struct dwarf_file *shared; /* what dwz has moved out of it, or NULL */
};

/*
 * Reads it all, so that FD, which may be negative, is not needed afterwards. False, with FILE left
 * empty, if there is none or too much. PATH and ROOT are as for debug_file_open().
 */
bool dwarf_file_read(struct dwarf_file *file, int fd, const char *path, int root);
/* Reads only the sections, without libdw. Even after a failure, FILE is to be freed. */
bool dwarf_file_read_sections(struct dwarf_file *file, int fd);
/* Counts BYTES more against the budget until FILE is freed. False if they do not fit. */
bool dwarf_file_charge(struct dwarf_file *file, uint64_t bytes);
/* Leaves FILE empty. */
void dwarf_file_free(struct dwarf_file *file);
