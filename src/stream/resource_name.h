/* Spells the paths and addresses that the BPF programs copy. */
#pragma once

#include <stdbool.h>

#include "records.h"

/* Empty if there is nothing to name, or if what was sent is malformed. */
struct resource_name {
	char text[sizeof(struct pg_path) + sizeof("...")];
};

void name_path(const struct pg_path *path, struct resource_name *name);
/* "10.0.3.7:5432", "[::1]:80", ":8080" for any address, a path, or "@name" for an abstract one. */
void name_address(const struct pg_address *address, struct resource_name *name);
void name_resource(const struct pg_resource *resource, struct resource_name *name);
