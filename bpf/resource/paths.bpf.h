/* The paths of files, devices and cgroups, which may be gone before the loader could look. */
#pragma once

#include "fs.h"
#include "maps.bpf.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define CONTAINER_OF(address, type, field)                                                         \
	((type *)((__u64)(address)-bpf_core_field_offset(type, field)))

/* Adds the name at ADDRESS, as the parent of those before. Returns whether it fitted. */
static __always_inline bool add_name(struct pg_path *path, __u64 address)
{
	__u64 used = path->names_size;

	barrier_var(used);
	if (used > sizeof(path->names) - PG_NAME_SIZE)
		return false;

	const long size =
		bpf_probe_read_kernel_str(&path->names[used], PG_NAME_SIZE, (void *)address);

	if (size > 0)
		path->names_size = used + size;
	return size > 0;
}

struct kernfs_node___before_6_15 {
	struct kernfs_node *parent;
} __attribute__((preserve_access_index));

struct path_walk {
	struct pg_path *path;
	void *at;
	struct mount *mount;
};

static long add_cgroup_name(__u32 depth, struct path_walk *walk)
{
	struct kernfs_node *node = walk->at;
	struct kernfs_node___before_6_15 *old = walk->at;

	walk->at = bpf_core_field_exists(old->parent) ? BPF_CORE_READ(old, parent)
						      : BPF_CORE_READ(node, __parent);
	walk->path->reaches_root = !walk->at;
	return !walk->at || !add_name(walk->path, (__u64)BPF_CORE_READ(node, name));
}

static __always_inline void name_cgroup_node(struct pg_path *path, struct kernfs_node *node)
{
	struct path_walk walk = {path, node, NULL};

	path->names_size = 0;
	bpf_loop(sizeof(path->names), add_cgroup_name, &walk, 0);
}

__noinline int pg_name_cgroup(struct pg_path *path, __u64 cgroup)
{
	if (path)
		name_cgroup_node(path, BPF_CORE_READ((struct cgroup *)cgroup, kn));
	return 0;
}

static long add_file_name(__u32 depth, struct path_walk *walk)
{
	struct dentry *dentry = walk->at;
	struct mount *mount = walk->mount;

	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		walk->at = BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = BPF_CORE_READ(mount, mnt_parent);
		walk->path->reaches_root = walk->mount == mount;
		return walk->mount == mount;
	}
	walk->at = BPF_CORE_READ(dentry, d_parent);
	return !add_name(walk->path, (__u64)BPF_CORE_READ(dentry, d_name.name)) ||
	       walk->at == dentry;
}

/* As it is spelt in the mount namespace in which it was opened. */
__noinline int pg_name_file(struct pg_path *path, __u64 address)
{
	struct file *file = (struct file *)address;

	if (!path)
		return 0;

	struct path_walk walk = {path, BPF_CORE_READ(file, f_path.dentry),
				 CONTAINER_OF(BPF_CORE_READ(file, f_path.mnt), struct mount, mnt)};

	path->names_size = 0;
	path->reaches_root = 0;
	bpf_loop(sizeof(path->names), add_file_name, &walk, 0);
	return 0;
}

static __always_inline bool name_device(struct pg_path *path, struct block_device *device)
{
	static const char folder[] = "dev";
	struct gendisk *disk = BPF_CORE_READ(device, bd_disk);

	path->names_size = 0;
	path->reaches_root = 1;
	return add_name(path, (__u64)disk + bpf_core_field_offset(disk->disk_name)) &&
	       add_name(path, (__u64)folder);
}
