#include "attach/user_object.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "os/limits.h"
#include "attach/libbpf_log.h"
#include "attach/lease.h"
#include "attach/links.h"
#include "probe/sections.h"

struct user_program {
	struct bpf_program *program;
	struct section_place place;
	struct bpf_link *link; /* unless it is in `links` */
	struct lease lease;    /* while it has a link in user code */
	bool waits_for_writer;
};

struct user_object {
	char *path;
	struct bpf_object *bpf;
	VEC(struct user_program) programs;
	struct links links;
};

static bool has_function(const struct user_object *user, const char *name)
{
	const struct btf *btf = bpf_object__btf(user->bpf);

	return btf && btf__find_by_name_kind(btf, name, BTF_KIND_FUNC) > 0;
}

bool user_object_flips_switches(const struct user_object *user)
{
	return has_function(user, "perfgate__try_flip");
}

bool user_object_probes_user_code(const struct user_object *user)
{
	vec_for_each(entry, &user->programs)
		if (entry->place.in_user_code)
			return true;
	return false;
}

static int read_object(struct user_object *user, struct error *error)
{
	auto_close int fd = open(user->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_errno(error, "cannot open it");
	libbpf_log_begin();
	if (S_ISREG(status.st_mode))
		user->bpf = bpf_object__open_file(user->path, NULL);
	if (!user->bpf)
		return error_set(
			error, -ENOEXEC,
			"not a BPF object with BTF; compile one with 'clang -target bpf -O2 "
			"-g -c'\n%s",
			libbpf_log());
	if (!bpf_object__find_map_by_name(user->bpf, "pg_mailbox_v1"))
		return error_set(error, -ENOEXEC,
				 "it does not include <perfgate/gate.bpf.h>, or includes that of a "
				 "newer perfgate");
	if (!user_object_flips_switches(user) && !has_function(user, "perfgate__ask_for_thread"))
		return error_set(error, -ENOEXEC,
				 "nothing in it opens the gate; call perfgate_sample_control() or "
				 "perfgate_thread_open()");
	return 0;
}

static int blame(const struct bpf_program *program, int status, struct error *error)
{
	return error_prefix(error, status, "%s, in SEC(\"%s\")", bpf_program__name(program),
			    bpf_program__section_name(program));
}

static int vet_programs(struct user_object *user, struct notifier *notifier, struct error *error)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, user->bpf) {
		struct user_program entry = {.program = program};

		if (!bpf_program__autoload(program))
			continue;

		const int status =
			section_resolve(bpf_program__section_name(program), &entry.place, error);

		if (status)
			return blame(program, status, error);
		if (entry.place.is_return_probe)
			notify(notifier,
			       "%s puts a return probe in every process that runs the file, which "
			       "kills Go programs, fibers and code that throws through it",
			       bpf_program__name(program));
		vec_push(&user->programs, entry);
	}
	return user->programs.count ? 0 : error_set(error, -ENOEXEC, "it has no program to attach");
}

int user_object_open(const char *path, struct notifier *notifier, struct user_object **out,
		     struct error *error)
{
	struct user_object *user = xcalloc(1, sizeof(*user));

	user->path = xstrdup(path);

	const int status = read_object(user, error) ?: vet_programs(user, notifier, error);

	if (status) {
		user_object_close(user);
		return error_prefix(error, status, "--bpf %s", path);
	}
	*out = user;
	return 0;
}

void user_object_close(struct user_object *user)
{
	if (!user)
		return;
	bpf_object__close(user->bpf);
	vec_free(&user->programs);
	free(user->path);
	free(user);
}

static int supply_maps(struct user_object *user, const struct public_maps *maps)
{
	static const char *const names[] = {"pg_kicks_v1", "pg_mailbox_v1", "pg_switches_v1"};
	const int fds[] = {maps->wakeups, maps->queues, maps->switches};
	int status = 0;

	for (size_t i = 0; i < ARRAY_SIZE(names) && !status; i++) {
		struct bpf_map *map = bpf_object__find_map_by_name(user->bpf, names[i]);

		status = map ? bpf_map__reuse_fd(map, fds[i]) : -ENOEXEC;
	}
	return status;
}

int user_object_load(struct user_object *user, const struct public_maps *maps, struct error *error)
{
	const int status = supply_maps(user, maps);

	if (status)
		return error_with_remedy(error, status,
					 "--bpf %s: cannot supply the maps of gate.bpf.h",
					 user->path);
	libbpf_log_begin();
	if (bpf_object__load(user->bpf))
		return error_set(error, -EINVAL, "--bpf %s: the kernel refused it\n%s", user->path,
				 libbpf_log());
	return 0;
}

static struct bpf_link *attach_at(const struct user_program *entry, const struct section_site *site)
{
	auto_free char *path = xasprintf("/proc/self/fd/%d", entry->lease.fd);

	if (site->provider)
		return bpf_program__attach_usdt(entry->program, -1, path, site->provider,
						site->name, NULL);
	return bpf_program__attach_uprobe(entry->program, entry->place.is_return_probe, -1, path,
					  site->offset);
}

static int attach_in_user_code(struct user_program *entry, struct error *error)
{
	auto_with(section_site_free) struct section_site site = {0};
	int status = section_locate(bpf_program__section_name(entry->program), &site, error);

	if (status)
		return status;
	status = lease_take(&entry->lease, site.binary->fd, &site.binary->status);
	entry->waits_for_writer = status == -EAGAIN;
	if (entry->waits_for_writer)
		return 0;
	if (status)
		return error_with_remedy(error, status, "cannot watch %s for writes",
					 site.binary->path);
	entry->link = attach_at(entry, &site);
	if (entry->link)
		return 0;
	error_set(error, -EINVAL, "cannot attach it: %m\n%s", libbpf_log());
	lease_release(&entry->lease);
	return -EINVAL;
}

static void detach_program(struct user_program *entry)
{
	const bool has_lease = entry->link && entry->place.in_user_code;

	bpf_link__destroy(take(entry->link));
	if (has_lease)
		lease_release(&entry->lease);
	entry->waits_for_writer = false;
}

static int attach_program(struct user_object *user, struct user_program *entry, struct error *error)
{
	/* libbpf would need tracefs to be mounted. */
	if (entry->place.tracepoint_id)
		return link_tracepoint(&user->links, bpf_program__fd(entry->program),
				       entry->place.tracepoint_id, 0, error);
	libbpf_log_begin();
	if (entry->place.in_user_code)
		return attach_in_user_code(entry, error);
	entry->link = bpf_program__attach(entry->program);
	if (entry->link)
		return 0;
	return error_set(error, -EINVAL, "cannot attach it: %m\n%s", libbpf_log());
}

int user_object_attach(struct user_object *user, struct error *error)
{
	vec_for_each(entry, &user->programs) {
		const int status = attach_program(user, entry, error);

		if (!status)
			continue;
		user_object_detach(user);
		return error_prefix(error, blame(entry->program, status, error), "--bpf %s",
				    user->path);
	}
	return 0;
}

void user_object_detach(struct user_object *user)
{
	links_discard(&user->links);
	vec_for_each(entry, &user->programs)
		detach_program(entry);
}

void user_object_yield_to_writers(struct user_object *user, struct notifier *notifier)
{
	struct error error;

	vec_for_each(entry, &user->programs) {
		if (entry->link && entry->place.in_user_code && lease_is_broken(&entry->lease)) {
			detach_program(entry);
			entry->waits_for_writer = true;
			notify(notifier,
			       "the file of %s is being overwritten: the program is off until the "
			       "file has its probe again",
			       bpf_program__name(entry->program));
		} else if (entry->waits_for_writer) {
			/* Until the file is whole, it may well lack the probe. */
			if (attach_program(user, entry, &error))
				entry->waits_for_writer = true;
		}
	}
}

bool user_object_waits_for_writer(const struct user_object *user)
{
	vec_for_each(entry, &user->programs)
		if (entry->waits_for_writer)
			return true;
	return false;
}
