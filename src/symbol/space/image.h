/* Images, the files of code that processes map: which one a mapping means, and its sites. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "elf/loaded_code.h"
#include "base/map.h"
#include "model/tracking.h"
#include "os/root.h"
#include "symbol/names/elf_code.h"
#include "symbol/runtime/runtime.h"
#include "symbol/site.h"

struct image;

/* The files in use, shared between processes. A zeroed set is empty. */
struct images {
	struct map by_identity; /* a path with its build id, or lacking one, its inode */
	struct map by_inode;
	struct image *all;
	struct image *vdso;
};

/* Where a process has a file mapped, which is the best way to reach it. */
struct mapped_at {
	uint32_t pid;
	uint64_t start;
	uint64_t end;
	const struct process_root *root;
};

/* What a mapped file holds. Each image is a counted reference, or NULL. */
struct mapped_content {
	struct image *image;
	/* Before this time the file may have held other code, for which EARLIER gives offsets. */
	uint64_t from;
	struct image *earlier;
};

/*
 * Gives an image even for a file that cannot be reached. A SCANNED mapping is from /proc. Names
 * will be wanted for times from SINCE on.
 */
struct mapped_content images_get(struct images *images, const struct tracking *mapping,
				 bool scanned, uint64_t since, const struct mapped_at *at);
struct mapped_content images_get_moved(struct images *images, const struct moved_text *text);
struct mapped_content images_get_vdso(struct images *images);
/* Frees what has long been idle. Returns true if it freed sites of a file that is still mapped. */
bool images_trim(struct images *images, uint64_t now);
void images_free(struct images *images);

struct mapped_content content_share(const struct mapped_content *content);
void content_release(const struct mapped_content *content);

/* False if it never could be opened, or was not ELF. */
bool image_was_found(const struct image *image);
/* The runtime that it holds, or NULL. Sets *ADDRESS to where it links the code at OFFSET. */
struct runtime_build *image_runtime(const struct image *image, uint64_t offset, uint64_t *address);
struct resolved_site *image_site(struct image *image, struct code_place place,
				 const struct mapped_at *at);
