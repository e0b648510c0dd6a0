#include "stream/resource_name.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

void name_path(const struct pg_path *path, struct resource_name *name)
{
	char *at = name->text;

	*at = 0;
	if (path->names_size > sizeof(path->names))
		return;
	if (!path->names_size) {
		snprintf(at, sizeof(name->text), "%s", path->reaches_root ? "/" : "");
		return;
	}
	at = stpcpy(at, path->reaches_root ? "" : "...");
	/* Each name's terminator makes room for its slash. */
	for (const char *end = path->names + path->names_size; end > path->names;) {
		const char *previous_end = memrchr(path->names, 0, end - 1 - path->names);
		const char *start = previous_end ? previous_end + 1 : path->names;

		*at++ = '/';
		at = mempcpy(at, start, end - 1 - start);
		end = start;
	}
	*at = 0;
}

static void name_unix_address(const struct pg_address *address, struct resource_name *name)
{
	const int size = address->path_size;

	if (size && size <= PG_UNIX_PATH_SIZE)
		snprintf(name->text, sizeof(name->text), "%s%.*s", address->path[0] ? "" : "@",
			 size - !address->path[0], address->path + !address->path[0]);
}

void name_address(const struct pg_address *address, struct resource_name *name)
{
	char host[INET6_ADDRSTRLEN] = "";
	struct in6_addr ip;

	name->text[0] = 0;
	if (address->family == AF_UNIX)
		name_unix_address(address, name);
	if (address->family != AF_INET && address->family != AF_INET6)
		return;
	memcpy(&ip, address->ip, sizeof(ip));

	const bool is_mapped = address->family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&ip);

	if (is_mapped)
		inet_ntop(AF_INET, &ip.s6_addr32[3], host, sizeof(host));
	else if (!IN6_IS_ADDR_UNSPECIFIED(&ip))
		inet_ntop(address->family, &ip, host, sizeof(host));
	snprintf(name->text, sizeof(name->text), strchr(host, ':') ? "[%s]:%u" : "%s:%u", host,
		 address->port);
}

void name_resource(const struct pg_resource *resource, struct resource_name *name)
{
	name->text[0] = 0;
	if (resource->naming == PG_BY_PATH)
		name_path(&resource->path, name);
	else if (resource->naming == PG_BY_ADDRESS)
		name_address(&resource->address, name);
}
