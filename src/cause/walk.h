/*
 * Builds a path from its start: whenever a thread waited, the walk goes on to whatever ended the
 * wait. Each call appends exactly the time that it is given.
 */
#pragma once

#include "cause/timeline.h"
#include "model/path.h"

/* Its stacks and texts belong to the history or to the window. */
struct critical_path {
	VEC(struct path_part) parts;
	VEC(struct path_link) links;
};

struct walk {
	struct history *history;
	struct critical_path *path;
	uint64_t end;	       /* of the path so far */
	uint64_t grain;	       /* finer detail of other threads is sampled */
	uint64_t scale;	       /* what one nanosecond of such a sample stands for */
	struct interval asked; /* the time for which the last thread of the chain is followed */
	enum thread_state state;
	bool is_goroutines; /* so the window's own thread may have run another meanwhile */
	VEC(struct path_link) chain;
};

struct walk walk_begin(struct history *history, const struct window *window,
		       struct critical_path *path);
void walk_end(struct walk *walk);

/* The window's own thread did as LINK says, and the chain ends there. */
void walk_add(struct walk *walk, enum thread_state state, struct path_link link, uint64_t ns);
/* It waited as LINK says, for another that did as ROOT says. */
void walk_add_rooted(struct walk *walk, struct path_link link, struct path_link root, uint64_t ns);
/* It did as LINK says from FROM to UNTIL, because of what ROOT did then. */
void walk_behind(struct walk *walk, struct path_link link, const struct witness *root,
		 uint64_t from, uint64_t until);
/* It was in WAIT from FROM to UNTIL. */
void walk_wait(struct walk *walk, struct past_wait *wait, uint64_t from, uint64_t until);
/* It did whatever its history says. */
void walk_thread(struct walk *walk, const struct witness *own, uint64_t from, uint64_t until);

/* The part of the waits without a record that falls between FROM and the end of STRETCH. */
struct unsent_waits unsent_in(const struct stretch *stretch, uint64_t from);

void critical_path_free(struct critical_path *path);
