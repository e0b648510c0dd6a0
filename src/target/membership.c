#include "target/membership.h"

#include <errno.h>
#include <signal.h>

#include "os/clock.h"

#define SPARE_MEMBERS 256

struct membership {
	struct membership *next;
	struct subscriber *subscriber;
	uint64_t since; /* a scan can be ahead of the records */
};

static void join(struct lineage *lineage, struct subscriber *subscriber, uint32_t pid,
		 uint64_t time)
{
	struct membership *first = map_get(&lineage->members, pid);
	struct membership *found = first;

	while (found && found->subscriber != subscriber)
		found = found->next;
	if (!found) {
		found = xmalloc(sizeof(*found));
		*found = (struct membership){first, subscriber, time};
		map_put(&lineage->members, pid, found);
	}
	if (found->since < time)
		found->since = time;
}

/* Ends PID's memberships from BEFORE that time: in SUBSCRIBER's target or, if NULL, in any. */
static void leave(struct lineage *lineage, const struct subscriber *subscriber, uint32_t pid,
		  uint64_t before)
{
	struct membership *first = map_remove(&lineage->members, pid);

	for (struct membership **link = &first, *at; (at = *link);) {
		if (at->since < before && (!subscriber || at->subscriber == subscriber)) {
			*link = at->next;
			free(at);
		} else {
			link = &at->next;
		}
	}
	if (first)
		map_put(&lineage->members, pid, first);
}

static void list_members(const struct lineage *lineage, struct pid_list *list)
{
	map_for_each(entry, &lineage->members)
		vec_push(&list->pids, (pid_t)entry->key);
}

void lineage_add(struct lineage *lineage, struct subscriber *subscriber)
{
	subscriber->id = ++lineage->last_id;
	vec_push(&lineage->subscribers, subscriber);
	lineage->watch_everyone += subscriber->target->kind == TARGET_ALL;
}

void lineage_scan(struct lineage *lineage, struct subscriber *subscriber, uint64_t now)
{
	auto_with(pid_list_free) struct pid_list present = {0};

	if (subscriber->target->kind != TARGET_ALL)
		target_list(subscriber->target, &present);
	vec_for_each(pid, &present.pids)
		join(lineage, subscriber, *pid, now);
}

void lineage_remove(struct lineage *lineage, const struct subscriber *subscriber)
{
	auto_with(pid_list_free) struct pid_list members = {0};
	size_t kept = 0;

	list_members(lineage, &members);
	vec_for_each(pid, &members.pids)
		leave(lineage, subscriber, *pid, UINT64_MAX);
	vec_for_each(other, &lineage->subscribers)
		if (*other != subscriber)
			lineage->subscribers.items[kept++] = *other;
	lineage->subscribers.count = kept;
	lineage->watch_everyone -= subscriber->target->kind == TARGET_ALL;
}

void lineage_free(struct lineage *lineage)
{
	vec_free(&lineage->subscribers);
	map_free(&lineage->members);
}

static bool is_stale(const struct membership *membership, uint64_t now)
{
	while (membership && membership->since >= now)
		membership = membership->next;
	return membership != NULL;
}

/*
 * Members may have come unannounced, and strangers may have taken the pids of others. A dead
 * process stays, since its last records may still be to come.
 */
static void recover(struct lineage *lineage)
{
	auto_with(pid_list_free) struct pid_list members = {0};
	const uint64_t now = now_ns();

	vec_for_each(subscriber, &lineage->subscribers)
		lineage_scan(lineage, *subscriber, now);
	list_members(lineage, &members);
	vec_for_each(pid, &members.pids)
		if (is_stale(map_get(&lineage->members, *pid), now) && process_is_alive(*pid))
			leave(lineage, NULL, *pid, now);
}

void lineage_track(struct lineage *lineage, const struct tracking *tracking)
{
	const bool is_for_all =
		tracking->kind == TRACKING_LOST || tracking->kind == TRACKING_KERNEL_CODE;

	if (tracking->kind == TRACKING_LOST)
		recover(lineage);
	if (is_for_all || lineage->watch_everyone)
		vec_for_each(subscriber, &lineage->subscribers)
			if (is_for_all || (*subscriber)->target->kind == TARGET_ALL)
				(*subscriber)->tell(*subscriber, tracking);
	if (is_for_all)
		return;
	/* The pid is another process's now. If that is a member too, its arrival follows. */
	if (tracking->kind == TRACKING_FORK && tracking->pid != tracking->parent_pid) {
		leave(lineage, NULL, tracking->pid, tracking->time);
		return;
	}
	for (const struct membership *at = map_get(&lineage->members, tracking->pid); at;
	     at = at->next)
		at->subscriber->tell(at->subscriber, tracking);
}

void lineage_arrive(struct lineage *lineage, uint32_t id, const struct tracking *tracking)
{
	/* Pid 0 is outside perfgate's pid namespace. */
	if (!tracking->pid || (pid_t)tracking->pid == getpid())
		return;
	vec_for_each(subscriber, &lineage->subscribers) {
		if ((*subscriber)->id != id || (*subscriber)->target->kind == TARGET_ALL)
			continue;
		join(lineage, *subscriber, tracking->pid, tracking->time);
		(*subscriber)->tell(*subscriber, tracking);
	}
}

void lineage_find_dead(struct lineage *lineage, struct pid_list *dead)
{
	if (lineage->members.count < 2 * lineage->count_after_pruning + SPARE_MEMBERS)
		return;
	map_for_each(entry, &lineage->members)
		if (kill((pid_t)entry->key, 0) && errno == ESRCH)
			vec_push(&dead->pids, (pid_t)entry->key);
	lineage->count_after_pruning = lineage->members.count - dead->pids.count;
}

void lineage_forget(struct lineage *lineage, const struct pid_list *dead, uint64_t found_at)
{
	vec_for_each(pid, &dead->pids)
		leave(lineage, NULL, *pid, found_at);
}
