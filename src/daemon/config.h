/* What the config file means: the daemon's settings, and its rules. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"
#include "daemon/address.h"
#include "rule/rule.h"

#define CONFIG_DEFAULT_PATH "/etc/perfgate/perfgate.conf"
#define CONFIG_MAX_RULES 256
#define CONFIG_MAX_LINE 16384
#define CONFIG_MAX_BYTES (1 << 20)

struct config_rule {
	struct rule *rule; /* named and finished; whoever runs it may take it */
	int line;
};

struct config {
	char *output;
	char *bpffs;
	uint64_t rotate_ns;
	uint64_t disk_limit;
	struct address listen;
	bool serve_labels;
	VEC(struct config_rule) rules;
};

/* Looks at nothing but the file. An error names it, and the line if one is at fault. */
int config_load(const char *path, struct config *config, struct error *error);
/* Also after config_load() failed. */
void config_free(struct config *config);
/* The settings and rules as they were understood, defaults included. */
void config_print(const struct config *config, FILE *out);
