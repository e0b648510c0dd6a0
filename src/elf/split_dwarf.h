/*
 * Split DWARF: finds the entries that a skeleton unit has left in a .dwo file or a .dwp package.
 *
 * libdw would open and map whatever path a skeleton names, in perfgate's root, and before 0.191 it
 * knows no packages. So each unit is shown to it as a file of its own, made of the sections' parts.
 */
#pragma once

#include "elf/dwarf_file.h"

/* A binary's package. A zeroed one has not been sought yet. */
struct split_package {
	unsigned int tries;
	struct dwarf_file file;
};

/* A zeroed one is empty. */
struct split_unit {
	Dwarf *dwarf;
	Dwarf_Die die;
	/* Without its skeleton, its ranges count from 0. So all its addresses count from here. */
	uint64_t origin;

	Elf *elf;
	uint64_t *addresses;
	struct dwarf_file file; /* unless it is in the package */
};

/*
 * False, with UNIT left empty, unless SKELETON is one and a unit with its id is found. PATH and
 * ROOT are as for debug_file_open(). UNIT must go before PACKAGE and the skeleton's file do.
 */
bool split_unit_read(struct split_unit *unit, Dwarf_Die *skeleton, struct split_package *package,
		     const char *path, int root);
void split_unit_free(struct split_unit *unit);
