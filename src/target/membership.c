#include "target/membership.h"

#include <errno.h>
#include <signal.h>

#define SPARE_MEMBERS 256

struct member {
	struct member *next;
	struct subscriber *subscriber;
	uint64_t since; /* a scan can be ahead of the records */
};

static void join(struct membership *membership, struct subscriber *subscriber, uint32_t pid,
		 uint64_t time)
{
	struct member *first = map_get(&membership->members, pid);
	struct member *found = first;

	while (found && found->subscriber != subscriber)
		found = found->next;
	if (!found) {
		found = xmalloc(sizeof(*found));
		*found = (struct member){first, subscriber, time};
		map_put(&membership->members, pid, found);
	}
	if (found->since < time)
		found->since = time;
}

/* Ends PID's memberships from BEFORE that time: in SUBSCRIBER's target or, if NULL, in any. */
static void leave(struct membership *membership, const struct subscriber *subscriber, uint32_t pid,
		  uint64_t before)
{
	struct member *first = map_remove(&membership->members, pid);

	for (struct member **link = &first, *at; (at = *link);) {
		if (at->since < before && (!subscriber || at->subscriber == subscriber)) {
			*link = at->next;
			free(at);
		} else {
			link = &at->next;
		}
	}
	if (first)
		map_put(&membership->members, pid, first);
}

static void list_members(const struct membership *membership, struct pid_list *list)
{
	map_for_each(entry, &membership->members)
		vec_push(&list->pids, (pid_t)entry->key);
}

void membership_add(struct membership *membership, struct subscriber *subscriber)
{
	subscriber->id = ++membership->last_id;
	vec_push(&membership->subscribers, subscriber);
	membership->watch_everyone += subscriber->target->kind == TARGET_ALL;
}

static bool has_gone(pid_t pid)
{
	return kill(pid, 0) && errno == ESRCH;
}

static bool is_stale(const struct membership *membership, const struct subscriber *subscriber,
		     pid_t pid, uint64_t now)
{
	const struct member *member = map_get(&membership->members, pid);

	while (member && member->subscriber != subscriber)
		member = member->next;
	return member && member->since < now;
}

/*
 * Members may have come unannounced, and strangers may have taken the pids of others. A dead
 * process stays, since its last records may still be to come.
 */
void membership_reset(struct membership *membership, struct subscriber *subscriber,
		      const struct pid_list *present, uint64_t listed_at)
{
	auto_with(pid_list_free) struct pid_list members = {0};

	vec_for_each(pid, &present->pids)
		join(membership, subscriber, *pid, listed_at);
	list_members(membership, &members);
	vec_for_each(pid, &members.pids)
		if (is_stale(membership, subscriber, *pid, listed_at) && !has_gone(*pid))
			leave(membership, subscriber, *pid, listed_at);
}

void membership_remove(struct membership *membership, const struct subscriber *subscriber)
{
	auto_with(pid_list_free) struct pid_list members = {0};
	size_t kept = 0;

	list_members(membership, &members);
	vec_for_each(pid, &members.pids)
		leave(membership, subscriber, *pid, UINT64_MAX);
	vec_for_each(other, &membership->subscribers)
		if (*other != subscriber)
			membership->subscribers.items[kept++] = *other;
	membership->subscribers.count = kept;
	membership->watch_everyone -= subscriber->target->kind == TARGET_ALL;
}

void membership_free(struct membership *membership)
{
	vec_free(&membership->subscribers);
	map_free(&membership->members);
}

bool membership_concerns(const struct membership *membership, const struct tracking *tracking)
{
	return tracking->kind == TRACKING_LOST || membership->watch_everyone ||
	       map_get(&membership->members, tracking->pid);
}

void membership_track(struct membership *membership, const struct tracking *tracking)
{
	const bool is_for_all = tracking->kind == TRACKING_LOST;

	if (is_for_all || membership->watch_everyone)
		vec_for_each(subscriber, &membership->subscribers)
			if (is_for_all || (*subscriber)->target->kind == TARGET_ALL)
				(*subscriber)->tell(*subscriber, tracking);
	if (is_for_all)
		return;
	/* The pid is another process's now. If that is a member too, its arrival follows. */
	if (tracking->kind == TRACKING_FORK && tracking->pid != tracking->parent_pid) {
		leave(membership, NULL, tracking->pid, tracking->time);
		return;
	}
	for (const struct member *at = map_get(&membership->members, tracking->pid); at;
	     at = at->next)
		at->subscriber->tell(at->subscriber, tracking);
}

void membership_arrive(struct membership *membership, uint32_t id, const struct tracking *tracking)
{
	/* Pid 0 is outside perfgate's pid namespace. */
	if (!tracking->pid || (pid_t)tracking->pid == getpid())
		return;
	vec_for_each(subscriber, &membership->subscribers) {
		if ((*subscriber)->id != id || (*subscriber)->target->kind == TARGET_ALL)
			continue;
		join(membership, *subscriber, tracking->pid, tracking->time);
		(*subscriber)->tell(*subscriber, tracking);
	}
}

void membership_find_dead(struct membership *membership, struct pid_list *dead)
{
	if (membership->members.count < 2 * membership->count_after_pruning + SPARE_MEMBERS)
		return;
	map_for_each(entry, &membership->members)
		if (has_gone((pid_t)entry->key))
			vec_push(&dead->pids, (pid_t)entry->key);
	membership->count_after_pruning = membership->members.count - dead->pids.count;
}

void membership_forget(struct membership *membership, const struct pid_list *dead,
		       uint64_t found_at)
{
	vec_for_each(pid, &dead->pids)
		leave(membership, NULL, *pid, found_at);
}
