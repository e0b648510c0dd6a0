/* The kernel's BTF, which is too large to parse and search for each rule. Any thread may ask. */
#pragma once

#include <bpf/btf.h>

/* The id of the type of KIND that is called PREFIX and NAME, or a negative errno. */
int kernel_type_id(const char *prefix, const char *name, unsigned int kind);

/*
 * Writes to FD, as raw BTF, only those types and fields of the kernel that LOCAL names too. CO-RE
 * finds the same offsets, sizes and values there, but other type ids. LOCAL is the same each time.
 */
int kernel_types_write_subset(const struct btf *local, int fd);

/* Frees the parsed BTF, and keeps the answers that it has given. */
void kernel_types_trim(void);
