#include "capture/buckets.h"

#define MORE 0x80
/* Enough for any count, and so few that no sum over a blob overflows. */
#define MAX_BITS 49

static void put_number(struct packed_buckets *packed, uint64_t number)
{
	for (; number >= MORE; number >>= 7)
		packed->bytes[packed->size++] = number | MORE;
	packed->bytes[packed->size++] = number;
}

void buckets_pack(const uint64_t buckets[static PG_BUCKETS], struct packed_buckets *packed)
{
	packed->size = 0;
	for (unsigned int bucket = 0, next = 0; bucket < PG_BUCKETS; bucket++) {
		if (!buckets[bucket])
			continue;
		put_number(packed, bucket - next);
		put_number(packed, buckets[bucket]);
		next = bucket + 1;
	}
}

static bool take_number(struct bucket_cursor *cursor, uint64_t *number)
{
	*number = 0;
	for (unsigned int shift = 0; cursor->left && shift < MAX_BITS; shift += 7) {
		const uint64_t byte = *cursor->at++;

		cursor->left--;
		*number |= (byte % MORE) << shift;
		if (byte < MORE)
			return true;
	}
	return false;
}

bool buckets_next(struct bucket_cursor *cursor, uint32_t *bucket, uint64_t *count)
{
	uint64_t skipped;

	if (!cursor->left)
		return false;
	if (!take_number(cursor, &skipped) || !take_number(cursor, count) ||
	    cursor->next + skipped >= PG_BUCKETS) {
		cursor->is_malformed = true;
		return false;
	}
	*bucket = cursor->next + skipped;
	cursor->next = *bucket + 1;
	return true;
}
