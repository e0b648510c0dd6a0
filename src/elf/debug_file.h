/* Finds the separate files that hold a binary's debug data: on disk only, and only its own. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/*
 * These return a descriptor or -1. PATH is the binary's, with the directory ROOT as "/". perfgate's
 * own root is tried next, or alone if ROOT is negative.
 */
int debug_file_open(Elf *binary, const char *path, int root);
/* The file into which dwz has moved what DWARF shares with other files. */
int debug_file_open_shared(Dwarf *dwarf, const char *path, int root);
/* MiniDebugInfo: the file of symbols that BINARY carries in .gnu_debugdata. */
int debug_file_open_embedded(Elf *binary);

/* Split DWARF has no build id: only its contents tell whether it belongs. */
struct debug_file_filter {
	bool (*accepts)(const struct debug_file_filter *filter, int fd);
};

/* These offer files to FILTER until it accepts one. The first seeks a .dwp, the second a .dwo. */
bool debug_file_find_package(const char *path, int root, const struct debug_file_filter *filter);
/* BUILT_IN is the compiler's directory, or NULL. */
bool debug_file_find_split(const char *name, const char *built_in, const char *path, int root,
			   const struct debug_file_filter *filter);
