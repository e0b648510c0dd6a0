/* The static probes that a file's notes describe. */
#pragma once

#include "elf/binary.h"

/* The strings belong to the binary. */
struct usdt_site {
	const char *provider;
	const char *name;
	const char *operands; /* assembly, such as "-4@%eax 8@16(%rbp)" */
	uint64_t address;
	uint64_t semaphore; /* or 0 */
};

struct usdt_sites {
	VEC(struct usdt_site) all;
};

void usdt_read(const struct binary *binary, struct usdt_sites *sites);
/* Only those of one probe. */
void usdt_find(const struct binary *binary, const char *provider, const char *name,
	       struct usdt_sites *sites);
void usdt_sites_free(struct usdt_sites *sites);
/* Copies the next operand, which starts at *AT or later, and moves on. NULL after the last. */
char *usdt_next_operand(const char **at);
