#include "target/membership.h"

#include <errno.h>
#include <signal.h>

#include "os/clock.h"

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

void membership_scan(struct membership *membership, struct subscriber *subscriber, uint64_t now)
{
	auto_with(pid_list_free) struct pid_list present = {0};

	if (subscriber->target->kind != TARGET_ALL)
		target_list(subscriber->target, &present);
	vec_for_each(pid, &present.pids)
		join(membership, subscriber, *pid, now);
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

static bool is_stale(const struct member *member, uint64_t now)
{
	while (member && member->since >= now)
		member = member->next;
	return member != NULL;
}

/*
 * Members may have come unannounced, and strangers may have taken the pids of others. A dead
 * process stays, since its last records may still be to come.
 */
static void recover(struct membership *membership)
{
	auto_with(pid_list_free) struct pid_list members = {0};
	const uint64_t now = now_ns();

	vec_for_each(subscriber, &membership->subscribers)
		membership_scan(membership, *subscriber, now);
	list_members(membership, &members);
	vec_for_each(pid, &members.pids)
		if (is_stale(map_get(&membership->members, *pid), now) && process_is_alive(*pid))
			leave(membership, NULL, *pid, now);
}

static bool concerns_all(const struct tracking *tracking)
{
	return tracking->kind == TRACKING_LOST || tracking->kind == TRACKING_KERNEL_CODE;
}

bool membership_concerns(const struct membership *membership, const struct tracking *tracking)
{
	return concerns_all(tracking) || membership->watch_everyone ||
	       map_get(&membership->members, tracking->pid);
}

void membership_track(struct membership *membership, const struct tracking *tracking)
{
	const bool is_for_all = concerns_all(tracking);

	if (tracking->kind == TRACKING_LOST)
		recover(membership);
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
		if (kill((pid_t)entry->key, 0) && errno == ESRCH)
			vec_push(&dead->pids, (pid_t)entry->key);
	membership->count_after_pruning = membership->members.count - dead->pids.count;
}

void membership_forget(struct membership *membership, const struct pid_list *dead,
		       uint64_t found_at)
{
	vec_for_each(pid, &dead->pids)
		leave(membership, NULL, *pid, found_at);
}
