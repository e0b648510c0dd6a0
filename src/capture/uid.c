#include "capture/uid.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"

/* Crockford's base 32, which has no letters that look like digits. */
static const char digits[] = "0123456789abcdefghjkmnpqrstvwxyz";

struct capture_tag capture_tag_of(uint64_t started_realtime, uint64_t started_monotonic,
				  const char *name)
{
	uint64_t hash = hash_mix(hash_mix(0, started_realtime), started_monotonic);
	struct capture_tag tag = {0};

	for (; name && *name; name++)
		hash = hash_mix(hash, (unsigned char)*name);
	for (int i = 0; i < CAPTURE_TAG_LENGTH; i++, hash /= strlen(digits))
		tag.text[i] = digits[hash % strlen(digits)];
	return tag;
}

struct window_uid window_uid_of(struct capture_tag tag, int64_t id)
{
	struct window_uid uid;

	snprintf(uid.text, sizeof(uid.text), "%s-%ld", tag.text, id);
	return uid;
}

bool window_uid_parse(const char *text, struct capture_tag *tag, int64_t *id)
{
	char *end;

	*tag = (struct capture_tag){0};
	for (int i = 0; i < CAPTURE_TAG_LENGTH; i++, text++) {
		tag->text[i] = (char)tolower((unsigned char)*text);
		if (!*text || !strchr(digits, tag->text[i]))
			return false;
	}
	if (*text++ != '-' || !isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*id = strtoll(text, &end, 10);
	return !errno && !*end && *id;
}
