/* Source lines and inlined functions, from DWARF. */
#pragma once

#include <elfutils/libdw.h>
#include <stdint.h>

#include "model/stack.h"

#define MAX_INLINED_FRAMES 64

struct debug_info;

/*
 * Reads it all, so that FD is not needed afterwards. NULL if there is none, or too much. PATH and
 * ROOT are as for debug_file_open().
 */
struct debug_info *debug_info_read(int fd, const char *path, int root);
void debug_info_free(struct debug_info *info);

/*
 * Fills FRAMES, innermost first, with strings for the caller to free, and returns their number:
 * at least 1, even if INFO is NULL. What is unknown is NULL, the last frame's function included.
 * Split DWARF is sought in ROOT when it is first needed.
 */
size_t debug_info_frames(struct debug_info *info, uint64_t address, int root,
			 struct frame frames[MAX_INLINED_FRAMES]);
/* The rule in .debug_frame, to be freed; or NULL. */
Dwarf_Frame *debug_info_rule(const struct debug_info *info, uint64_t address);
