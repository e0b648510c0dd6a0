/* Notices, without polling, that the cgroup or a binary of a rule may have appeared. */
#pragma once

#include <stdbool.h>

#include "rule/rule.h"

struct path_watch;

/* A watch is only a hint. If inotify is used up it sees nothing, and the caller's timer remains. */
struct path_watch *path_watch_new(void);
/* NULL is allowed. */
void path_watch_free(struct path_watch *watch);

/* Watches the rule's paths as far as they exist now. Call it again after each change. */
void path_watch_arm(struct path_watch *watch, const struct rule *rule);
/* Readable when path_watch_saw_change() has something to read; may be -1. */
int path_watch_fd(const struct path_watch *watch);
bool path_watch_saw_change(struct path_watch *watch);
