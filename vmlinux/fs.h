/* The kernel's files, and the structures by which a task waits for them. */
#pragma once

#include "kernel.h"

#include <linux/magic.h>
#include <linux/stat.h>

#define PID_FS_MAGIC 0x50494446
#define EP_UNACTIVE_PTR ((void *)-1L)
#define F_SETLKW 7
#define F_OFD_SETLKW 38

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct gendisk {
	char disk_name[32];
	struct block_device *part0;
};

struct block_device {
	struct gendisk *bd_disk;
};

struct super_block {
	unsigned long s_magic;
	struct block_device *s_bdev;
};

struct address_space {
	struct inode *host;
};

struct timespec64 {
	__s64 tv_sec;
	long tv_nsec;
};

struct inode {
	__s64 i_size;
	__s64 i_mtime_sec;
	__u32 i_mtime_nsec;
	unsigned short i_mode;
	struct super_block *i_sb;
};

struct file {
	struct path f_path;
	unsigned int f_flags;
	struct inode *f_inode;
	void *private_data;
};

struct bpf_iter__task_file {
	struct task_struct *task;
	struct file *file;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct wait_queue_entry {
	void *private;
};

struct poll_table_entry {
	struct file *filp;
	struct wait_queue_entry wait;
	struct wait_queue_head *wait_address;
};

struct poll_table_page {
	struct poll_table_page *next;
	struct poll_table_entry *entry;
	struct poll_table_entry entries[0];
};

struct poll_wqueues {
	struct poll_table_page *table;
	struct task_struct *polling_task;
	int triggered;
	int inline_index;
	struct poll_table_entry inline_entries[1];
};

struct epoll_filefd {
	struct file *file;
};

struct epitem {
	struct list_head rdllink;
	struct epoll_filefd ffd;
	struct eventpoll *ep;
};

struct eventpoll {
	struct list_head rdllist;
	struct epitem *ovflist;
};

struct folio {
	struct address_space *mapping;
};

struct wait_page_queue {
	struct folio *folio;
	struct wait_queue_entry wait;
};

struct wait_bit_key {
	void *flags;
};

struct wait_bit_queue_entry {
	struct wait_bit_key key;
	struct wait_queue_entry wq_entry;
};

struct buffer_head {
	struct block_device *b_bdev;
};

struct vm_fault {
	struct vm_area_struct *vma;
	unsigned long address;
};

#pragma clang attribute pop
