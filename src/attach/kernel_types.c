#include "attach/kernel_types.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "base/map.h"
#include "base/vec.h"

static struct {
	pthread_mutex_t lock;
	struct btf *all; /* or NULL */
	struct btf *subset;
	struct map ids; /* by a hash of the kind and the name; 0 for what the kernel lacks */
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int parse(void)
{
	if (!cache.all)
		cache.all = btf__load_vmlinux_btf();
	return cache.all ? 0 : -errno;
}

static int find_id(const char *name, unsigned int kind)
{
	const uint64_t key = hash_text(kind, name);
	uint64_t id;

	if (!numbers_get(&cache.ids, key, &id)) {
		const int status = parse();

		if (status)
			return status;

		const int found = btf__find_by_name_kind(cache.all, name, kind);

		id = found > 0 ? found : 0;
		numbers_put(&cache.ids, key, id);
	}
	return id ? (int)id : -ESRCH;
}

int kernel_type_id(const char *prefix, const char *name, unsigned int kind)
{
	auto_free char *full_name = xasprintf("%s%s", prefix, name);

	pthread_mutex_lock(&cache.lock);

	const int id = find_id(full_name, kind);

	pthread_mutex_unlock(&cache.lock);
	return id;
}

struct type_copier {
	const struct btf *from;
	struct btf *to;
	struct map names;  /* that are wanted, of types and fields alike */
	struct map copies; /* from an id to its copy's */
	int status;
};

/* CO-RE ignores a name's "___flavour". */
static uint64_t hash_name(const struct btf *types, uint32_t offset)
{
	const char *name = btf__name_by_offset(types, offset);
	size_t length = 0;

	while (name[length] && (!length || strncmp(name + length, "___", 3) != 0))
		length++;
	return hash_bytes(0, name, length);
}

static bool can_be_relocated(const struct btf_type *type)
{
	return type->name_off &&
	       (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

static void want_names(struct type_copier *copier, const struct btf *local)
{
	for (uint32_t id = 1; id < btf__type_cnt(local); id++) {
		const struct btf_type *type = btf__type_by_id(local, id);

		if (can_be_relocated(type))
			map_put(&copier->names, hash_name(local, type->name_off), copier);
		for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++)
			map_put(&copier->names, hash_name(local, btf_members(type)[i].name_off),
				copier);
	}
}

static bool is_wanted(const struct type_copier *copier, uint32_t name_offset)
{
	return map_get(&copier->names, hash_name(copier->from, name_offset));
}

static int copy_type(struct type_copier *copier, uint32_t id);

static int copy_composite(struct type_copier *copier, const struct btf_type *type)
{
	const struct btf_member *members = btf_members(type);
	const char *name = btf__name_by_offset(copier->from, type->name_off);
	auto_free int *copies = xcalloc(btf_vlen(type) + 1, sizeof(*copies));

	/* They come first, because fields can be added only to the newest type. */
	for (int i = 0; i < btf_vlen(type); i++)
		if (!members[i].name_off || is_wanted(copier, members[i].name_off))
			copies[i] = copy_type(copier, members[i].type);

	const int copy = btf_is_union(type) ? btf__add_union(copier->to, name, type->size)
					    : btf__add_struct(copier->to, name, type->size);

	for (int i = 0; i < btf_vlen(type) && !copier->status; i++)
		if (copies[i])
			copier->status = btf__add_field(
				copier->to, btf__name_by_offset(copier->from, members[i].name_off),
				copies[i], btf_member_bit_offset(type, i),
				btf_member_bitfield_size(type, i));
	return copy;
}

static int add_copy(struct type_copier *copier, const struct btf_type *type)
{
	switch (btf_kind(type)) {
	case BTF_KIND_STRUCT:
	case BTF_KIND_UNION:
		return copy_composite(copier, type);
	case BTF_KIND_INT:
	case BTF_KIND_FLOAT:
	case BTF_KIND_ENUM:
	case BTF_KIND_ENUM64:
		return btf__add_type(copier->to, copier->from, type);
	case BTF_KIND_PTR: /* To CO-RE, all pointers are alike. */
		return btf__add_ptr(copier->to, 0);
	case BTF_KIND_ARRAY:
		return btf__add_array(copier->to, copy_type(copier, btf_array(type)->index_type),
				      copy_type(copier, btf_array(type)->type),
				      btf_array(type)->nelems);
	case BTF_KIND_TYPEDEF:
		return btf__add_typedef(copier->to,
					btf__name_by_offset(copier->from, type->name_off),
					copy_type(copier, type->type));
	default:
		return btf_is_mod(type) ? copy_type(copier, type->type) : 0;
	}
}

/* Returns the copy's id; 0, which is void, for what has no size. */
static int copy_type(struct type_copier *copier, uint32_t id)
{
	uint64_t known;

	if (numbers_get(&copier->copies, id, &known))
		return (int)known;

	const int copy = add_copy(copier, btf__type_by_id(copier->from, id));

	if (copy < 0) {
		copier->status = copy;
		return 0;
	}
	numbers_put(&copier->copies, id, copy);
	return copy;
}

static int make_subset(const struct btf *local)
{
	struct type_copier copier = {.from = cache.all, .to = btf__new_empty()};

	if (!copier.to)
		return -errno;
	want_names(&copier, local);
	for (uint32_t id = 1; id < btf__type_cnt(copier.from); id++) {
		const struct btf_type *type = btf__type_by_id(copier.from, id);

		if (can_be_relocated(type) && is_wanted(&copier, type->name_off))
			copy_type(&copier, id);
	}
	map_free(&copier.names);
	map_free(&copier.copies);
	if (copier.status)
		btf__free(copier.to);
	else
		cache.subset = copier.to;
	return copier.status;
}

static int write_subset(int fd)
{
	uint32_t size;
	const char *bytes = btf__raw_data(cache.subset, &size);

	if (!bytes)
		return -errno;
	for (ssize_t written; size; bytes += written, size -= written)
		if ((written = write(fd, bytes, size)) < 0)
			return -errno;
	return 0;
}

int kernel_types_write_subset(const struct btf *local, int fd)
{
	pthread_mutex_lock(&cache.lock);

	int status = cache.subset ? 0 : parse() ?: make_subset(local);

	status = status ?: write_subset(fd);
	pthread_mutex_unlock(&cache.lock);
	return status;
}

void kernel_types_trim(void)
{
	pthread_mutex_lock(&cache.lock);
	btf__free(take(cache.all));
	pthread_mutex_unlock(&cache.lock);
}
