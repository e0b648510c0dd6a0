/*
 * Loads an object's programs side by side. libbpf would have them verified one after another, and
 * parse the kernel's BTF for each object. So it only links those whose sections start with "pg/",
 * and loads placeholders, whose descriptors then become the real programs'.
 */
#pragma once

#include <bpf/libbpf.h>

/* Before any object is opened, a user's too. It may be called again. */
void program_loader_register(void);
/* Gives the programs the attach types that the rest of their sections' names stand for. */
void program_loader_prepare(const struct bpf_object *object);
/* In place of bpf_object__load_skeleton(). The verifier's verdict goes to libbpf_log(). */
int program_loader_load(struct bpf_object_skeleton *skeleton);
