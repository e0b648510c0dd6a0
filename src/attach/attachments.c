#include "attach/attachments.h"

#include <errno.h>
#include <fcntl.h>

#include "os/clock.h"
#include "os/limits.h"
#include "model/notice.h"
#include "base/text.h"
#include "attach/lease.h"
#include "attach/user_object.h"
#include "base/atomic.h"
#include "os/files.h"
#include "elf/identity.h"

#define MAX_LEARNED_SITES 1024

struct probed_file {
	struct place place; /* only its file is set. In user code, the descriptor is the lease's. */
	struct lease lease;
	bool is_planned; /* else it only holds return sites that were learned */
	VEC(struct probe_set) sets;
};

static void count(struct attachments *attachments, enum counter counter, uint64_t amount)
{
	__atomic_fetch_add(&attachments->counters.value[counter], amount, __ATOMIC_RELAXED);
}

static char *path_of(int fd)
{
	auto_free char *path = file_link("/proc/self/fd/%d", fd);

	return text_escape(path ?: "a probed file", NULL);
}

static bool is_in_user_code(const struct probed_file *file)
{
	return place_is_in_user_code(&file->place);
}

static int attach_to_roots(struct attachments *attachments, const struct probed_file *file,
			   struct probe_set *set, struct error *error)
{
	vec_for_each(root, &attachments->context->target->roots.pids) {
		const struct set_reach reach = {file->place.file_fd, *root, PG_REACH_UNTIL_FORK};
		const int status =
			target_has(attachments->context->target, *root)
				? probe_set_attach(&attachments->builder, set, reach, error)
				: 0;

		if (status && process_is_alive(*root))
			return status;
	}
	return 0;
}

static int attach_set(struct attachments *attachments, const struct probed_file *file,
		      struct probe_set *set, struct error *error)
{
	const bool in_library = file->place.in_library;

	if (in_library && attachments->per_process)
		return attach_to_roots(attachments, file, set, error);
	if (in_library && attachments->context->target->kind != TARGET_ALL) {
		auto_free char *path = path_of(file->place.file_fd);

		notify(attachments->context->notifier,
		       "%s is probed in every process, so that none of the target's new ones is "
		       "missed; those outside the target pay the trap too",
		       path);
	}
	return probe_set_attach(
		&attachments->builder, set,
		(struct set_reach){file->place.file_fd, 0,
				   in_library ? PG_REACH_AFTER_FORK : PG_REACH_ALWAYS},
		error);
}

static bool is_wanted(const struct attachments *attachments, const struct probe_set *set)
{
	return attachments->attached && !attachments->unused[set->use];
}

/* In the order of the sets, of which a later one's program runs first on a shared instruction. */
static int attach_missing(struct attachments *attachments, struct error *error)
{
	int status = 0;

	if (attachments->attached && attachments_miss_a_process(attachments))
		attachments_widen(attachments, now_ns());
	vec_for_each(file, &attachments->files)
		vec_for_each(set, &(*file)->sets)
			if (!status && is_wanted(attachments, set) && !set->links.fds.count)
				status = attach_set(attachments, *file, set, error);
	return status;
}

static void detach_unwanted(struct attachments *attachments)
{
	vec_for_each(file, &attachments->files)
		vec_for_each(set, &(*file)->sets)
			if (!is_wanted(attachments, set))
				links_discard(&set->links);
}

/* Its probes go in the background, and its lease must last until they have. */
static struct probed_file *take_file(struct attachments *attachments, size_t index)
{
	struct probed_file *file = attachments->files.items[index];

	attachments->files.items[index] = attachments->files.items[--attachments->files.count];
	attachments->dropped_sets++;
	vec_for_each(set, &file->sets) {
		attachments->learned_sites -= set->epoch != 0;
		probe_set_free(&attachments->builder, set);
	}
	vec_free(&file->sets);
	return file;
}

static void free_file(struct probed_file *file)
{
	if (is_in_user_code(file)) {
		links_wait();
		lease_release(&file->lease);
	}
	free(file);
}

static void remove_file(struct attachments *attachments, size_t index)
{
	free_file(take_file(attachments, index));
}

static void note_rewritten(struct attachments *attachments, const struct place *place)
{
	struct stat status;

	vec_for_each(fd, &attachments->rewritten_fds)
		if (!fstat(*fd, &status) && file_is_same_inode(&status, &place->file))
			return;

	const int fd = fcntl(place->file_fd, F_DUPFD_CLOEXEC, 0);

	if (fd >= 0)
		vec_push(&attachments->rewritten_fds, fd);
}

static struct probed_file *find_file(const struct attachments *attachments,
				     const struct place *place)
{
	vec_for_each(file, &attachments->files)
		if (file_is_same_inode(&(*file)->place.file, &place->file))
			return *file;
	return NULL;
}

static int lease_file(struct attachments *attachments, struct probed_file *file,
		      const struct place *place, struct error *error)
{
	auto_free char *path = path_of(place->file_fd);
	const int status = lease_take(&file->lease, place->file_fd, &place->file);

	if (status == -EAGAIN)
		return error_set(error, status, "%s is being written", path);
	if (status)
		return error_with_remedy(error, status, "cannot watch %s for writes", path);
	if (!file->lease.is_granted)
		notify(attachments->context->notifier,
		       "the kernel grants no lease on %s, so replace it only by a rename: a copy "
		       "over it is noticed just after it begins",
		       path);
	file->place.file_fd = file->lease.fd;
	return 0;
}

/* Fails with -EAGAIN while the file is being written. */
static int add_file(struct attachments *attachments, const struct place *place,
		    struct probed_file **out, struct error *error)
{
	auto_free struct probed_file *file = xmalloc(sizeof(*file));

	*file = (struct probed_file){.place = {.kind = place->kind,
					       .file_fd = -1,
					       .file = place->file,
					       .in_library = place->in_library}};

	const int status = is_in_user_code(file) ? lease_file(attachments, file, place, error) : 0;

	if (status)
		return status;
	*out = file;
	vec_push(&attachments->files, take(file));
	return 0;
}

static int add_set(struct attachments *attachments, struct probed_file *file,
		   const struct plan *plan, struct probe_set set, struct error *error)
{
	const int status = probe_set_build(&attachments->builder, plan, &file->place, &set, error);

	if (status || !set.attachments.count) {
		probe_set_free(&attachments->builder, &set);
		return status;
	}
	attachments->learned_sites += set.epoch != 0;
	vec_push(&file->sets, set);
	return 0;
}

static void count_late(struct attachments *attachments, const struct probed_file *file,
		       bool spares_roots, uint64_t since)
{
	auto_with(pid_list_free) struct pid_list members = {0};

	target_list(attachments->context->target, &members);
	vec_for_each(pid, &members.pids) {
		if ((spares_roots && target_is_root(attachments->context->target, *pid)) ||
		    !place_is_mapped_in(&file->place, *pid))
			continue;
		count(attachments, COUNTER_LATE_ATTACHES, 1);
		count(attachments, COUNTER_LATE_ATTACH_NS, now_ns() - since);
	}
}

static int add_planned_file(struct attachments *attachments, const struct plan *plan,
			    const struct place *place, uint64_t since, struct error *error)
{
	/* What sees a return must be there before what sees the entry. */
	static const enum place_use uses[] = {USE_AS_EXIT, USE_AS_RETURN_SITE, USE_AS_JOIN,
					      USE_ALWAYS};
	struct probed_file *file = find_file(attachments, place);
	int status = file ? 0 : add_file(attachments, place, &file, error);

	if (status == -EAGAIN) {
		note_rewritten(attachments, place);
		if (file_is_being_written(place->file_fd))
			notify(attachments->context->notifier,
			       NOTICE_CAUTION "%s, and is probed only once that is over",
			       error->text);
		return 0;
	}
	if (status)
		return status;
	file->is_planned = true;
	for (size_t i = 0; i < ARRAY_SIZE(uses) && !status; i++)
		status =
			add_set(attachments, file, plan, (struct probe_set){.use = uses[i]}, error);
	status = status ?: attach_missing(attachments, error);
	if (!status && attachments->attached)
		count_late(attachments, file, false, since);
	return status;
}

static bool is_obsolete(const struct probed_file *file, const struct plan *plan)
{
	struct stat status;

	if (!file->is_planned)
		return fstat(file->place.file_fd, &status) || !status.st_nlink;
	vec_for_each(place, &plan->places)
		if (file_is_same_inode(&file->place.file, &place->file))
			return false;
	return true;
}

static bool is_first_in_file(const struct plan *plan, const struct place *place)
{
	for (const struct place *other = plan->places.items; other < place; other++)
		if (file_is_same_inode(&other->file, &place->file))
			return false;
	return true;
}

int attachments_adopt(struct attachments *attachments, const struct plan *plan, uint64_t since,
		      struct error *error)
{
	VEC(struct probed_file *) obsolete = {0};
	int status = 0;

	for (size_t i = attachments->files.count; i--;)
		if (is_obsolete(attachments->files.items[i], plan))
			vec_push(&obsolete, take_file(attachments, i));
	if (plan->target_may_fork)
		attachments_widen(attachments, since);
	vec_for_each(place, &plan->places) {
		const struct probed_file *file = find_file(attachments, place);

		if (!status && !(file && file->is_planned) && is_first_in_file(plan, place))
			status = add_planned_file(attachments, plan, place, since, error);
	}
	vec_for_each(file, &obsolete)
		free_file(*file);
	vec_free(&obsolete);
	return status;
}

static const struct probe_set *find_return_site(const struct attachments *attachments,
						const struct probed_file *file,
						const struct place *place)
{
	vec_for_each(set, &file->sets) {
		/* Those that were only guessed at may go while the others stay. */
		if (set->use == USE_AS_JOIN && attachments->unused[USE_AS_JOIN])
			continue;
		vec_for_each(attachment, &set->attachments)
			if (attachment->place.offset == place->offset &&
			    attachment->is_return_site &&
			    attachment->return_trigger == place->trigger)
				return set;
	}
	return NULL;
}

int attachments_add_return_site(struct attachments *attachments, const struct plan *plan,
				uint32_t *epoch, struct error *error)
{
	const struct place *place = plan->places.items;
	struct probed_file *file = find_file(attachments, place);
	const struct probe_set *known = file ? find_return_site(attachments, file, place) : NULL;

	if (known) {
		*epoch = known->epoch;
		return 0;
	}
	if (attachments->learned_sites == MAX_LEARNED_SITES)
		return error_set(error, -E2BIG, "it has over %d callers", MAX_LEARNED_SITES);
	if (attachments->epoch == PG_MAX_TAG)
		return error_set(error, -E2BIG,
				 "its builds have had over %d callers since the rule started",
				 PG_MAX_TAG);

	const struct probe_set set = {.use = USE_AS_RETURN_SITE, .epoch = ++attachments->epoch};
	int status = file ? 0 : add_file(attachments, place, &file, error);

	if (!status)
		status = add_set(attachments, file, plan, set, error);
	if (!status)
		status = attach_missing(attachments, error);
	*epoch = set.epoch;
	WRITE_ONCE(attachments->context->call_settings->epoch, set.epoch);
	return status;
}

int attachments_attach(struct attachments *attachments, struct error *error)
{
	const int status = attachments->context->user
				   ? user_object_attach(attachments->context->user, error)
				   : 0;

	attachments->attached = true;
	WRITE_ONCE(attachments->context->call_settings->has_forked, !attachments->per_process);
	return status ?: attach_missing(attachments, error);
}

void attachments_detach(struct attachments *attachments)
{
	attachments->attached = false;
	if (attachments->context->user)
		user_object_detach(attachments->context->user);
	detach_unwanted(attachments);
}

void attachments_free(struct attachments *attachments)
{
	attachments_detach(attachments);
	while (attachments->files.count)
		remove_file(attachments, 0);
	attachments_forget_rewritten(attachments, attachments->rewritten_fds.count);
	vec_free(&attachments->files);
	vec_free(&attachments->rewritten_fds);
	vec_free(&attachments->builder.entries);
}

int attachments_use(struct attachments *attachments, enum place_use use, bool is_used,
		    struct error *error)
{
	if (attachments->unused[use] != is_used)
		return 0;
	attachments->unused[use] = !is_used;
	if (is_used)
		return attach_missing(attachments, error);
	detach_unwanted(attachments);
	/* Old and new probes must never be on the same place at once. */
	links_wait();
	return 0;
}

/* The kernel finds a process by its first thread's address space, which goes with that thread. */
static bool has_lost_first_thread(pid_t pid)
{
	auto_free char *program = file_link("/proc/%d/exe", pid);

	return !program && process_is_alive(pid);
}

bool attachments_miss_a_process(const struct attachments *attachments)
{
	auto_with(pid_list_free) struct pid_list members = {0};

	if (!attachments->per_process)
		return false;
	target_list(attachments->context->target, &members);
	vec_for_each(pid, &members.pids)
		if (!target_is_root(attachments->context->target, *pid) ||
		    has_lost_first_thread(*pid))
			return true;
	return false;
}

/* The new probes come before the old ones go, and BPF changes over between them at once. */
void attachments_widen(struct attachments *attachments, uint64_t since)
{
	struct links old = {0};
	struct error error;

	if (!attachments->per_process)
		return;
	attachments->per_process = false;
	vec_for_each(file, &attachments->files) {
		bool was_attached = false;

		vec_for_each(set, &(*file)->sets) {
			if (!(*file)->place.in_library || !set->links.fds.count)
				continue;
			was_attached = true;
			while (set->links.fds.count)
				vec_push(&old.fds, set->links.fds.items[--set->links.fds.count]);
			if (attach_set(attachments, *file, set, &error))
				notify(attachments->context->notifier, NOTICE_CAUTION "%s",
				       error.text);
		}
		if (was_attached)
			count_late(attachments, *file, true, since);
	}
	WRITE_ONCE(attachments->context->call_settings->has_forked, true);
	links_discard(&old);
}

/* The notices come last, since printing one can block. */
void attachments_yield_to_writers(struct attachments *attachments)
{
	auto_with(string_list_free) struct string_list paths = {};

	for (size_t i = attachments->files.count; i--;) {
		const struct probed_file *file = attachments->files.items[i];

		if (!is_in_user_code(file) || !lease_is_broken(&file->lease))
			continue;
		if (file->is_planned) {
			vec_push(&paths.all, path_of(file->place.file_fd));
			note_rewritten(attachments, &file->place);
		}
		remove_file(attachments, i);
		WRITE_ONCE(attachments->context->call_settings->detached_at, now_ns());
	}
	if (attachments->context->user)
		user_object_yield_to_writers(attachments->context->user,
					     attachments->context->notifier);
	vec_for_each(path, &paths.all)
		notify(attachments->context->notifier,
		       "%s is being overwritten: its probes are off until that is over", *path);
}

size_t attachments_count_rewritten(struct attachments *attachments)
{
	int *fds = attachments->rewritten_fds.items;
	size_t whole = 0;

	vec_for_each(fd, &attachments->rewritten_fds) {
		const int candidate = *fd;

		if (file_is_being_written(candidate))
			continue;
		*fd = fds[whole];
		fds[whole++] = candidate;
	}
	return whole;
}

void attachments_forget_rewritten(struct attachments *attachments, size_t count)
{
	int *fds = attachments->rewritten_fds.items;

	while (count--) {
		close(fds[count]);
		fds[count] = fds[--attachments->rewritten_fds.count];
	}
}
