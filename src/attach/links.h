/* Attaching a program to probes, and detaching without waiting for the kernel. */
#pragma once

#include "attach/uprobe_multi.h"
#include "base/error.h"

struct links {
	VEC(int) fds;
};

/* Each adds to LINKS. */
int link_uprobes(struct links *links, int program, const struct uprobe_batch *batch,
		 struct error *error);
int link_kprobe(struct links *links, int program, const char *function, bool on_return,
		uint64_t cookie, struct error *error);
int link_tracepoint(struct links *links, int program, uint32_t id, uint64_t cookie,
		    struct error *error);
/* A raw tracepoint by NAME, or with NULL the place that the program was loaded for. */
int link_raw(struct links *links, int program, const char *name, struct error *error);

/* Detaches now. For a probe that takes about 100 ms. */
void links_close(struct links *links);
/* Detaches side by side in the background, and leaves LINKS empty. */
void links_discard(struct links *links);
/* Returns once all that were discarded before the call are detached. */
void links_wait(void);
/* Likewise, but only for those that were in LINKS, so that another rule's hold up nothing. */
void links_wait_for(const struct links *links);
