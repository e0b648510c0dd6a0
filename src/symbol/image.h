/* Images, the files of code that processes map: which one a mapping means, and its sites. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/map.h"
#include "base/tracking.h"
#include "symbol/access.h"
#include "symbol/site.h"

struct image;

/* The files in use, shared between processes. A zeroed set is empty. */
struct images {
	struct map by_identity;
	struct image *all;
	struct image *vdso;
};

/* Where a process has a file mapped, which is the best way to reach it. */
struct mapped_at {
	uint32_t tid;
	uint64_t start;
	uint64_t end;
	const struct root *root;
};

/* These return a new reference, even to a file that cannot be reached. */
struct image *images_get(struct images *images, const struct tracking *mapping,
			 const struct root *root);
struct image *images_get_vdso(struct images *images);
/* Called each second. Returns true if it freed sites of a file that is still mapped. */
bool images_trim(struct images *images);
void images_free(struct images *images);

struct image *image_share(struct image *image);
void image_release(struct image *image);
/* False if it never could be opened, or was not ELF. */
bool image_was_found(const struct image *image);

struct site *image_site(struct image *image, uint64_t offset, const struct mapped_at *at);
