/* Finds the separate files that hold a binary's debug data: on disk only, and only its own. */
#pragma once

#include <elfutils/libdw.h>

/*
 * Both return a descriptor or -1. PATH is the binary's, with the directory ROOT as "/". perfgate's
 * own root is tried next, or alone if ROOT is negative.
 */
int debug_file_open(Elf *binary, const char *path, int root);
/* The file into which dwz has moved what DWARF shares with other files. */
int debug_file_open_shared(Dwarf *dwarf, const char *path, int root);
