/* Notices, without polling, that the cgroup or a binary of a rule may have come or gone. */
#pragma once

#include <stdbool.h>

#include "rule/rule.h"

/* One inotify instance for all rules, since a user may have only 128. */
struct path_watcher;
struct path_watch;

/* A watch is only a hint. If inotify is used up it sees nothing, and the caller's timer remains. */
struct path_watcher *path_watcher_new(void);
/* After its watches. NULL is allowed. */
void path_watcher_free(struct path_watcher *watcher);
/* Readable when path_watcher_dispatch() has something to do; may be -1. */
int path_watcher_fd(const struct path_watcher *watcher);
void path_watcher_dispatch(struct path_watcher *watcher);

/* Each may be on a thread of its own. WAKE_FD is an eventfd, written when it sees a change. */
struct path_watch *path_watch_new(struct path_watcher *watcher, int wake_fd);
void path_watch_free(struct path_watch *watch);

/* Watches the rule's paths as far as they exist now. Call it again after each change. */
void path_watch_await(struct path_watch *watch, const struct rule *rule);
/* Watches only for the removal of the rule's cgroup, if it has one. */
void path_watch_guard(struct path_watch *watch, const struct rule *rule);
/* Since the last call. */
bool path_watch_saw_change(struct path_watch *watch);
