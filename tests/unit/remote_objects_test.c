/* The cache of a runtime's methods and code. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "os/clock.h"
#include "symbol/runtime/objects.h"

#define OBJECT_BYTES 4096

static struct remote_object *add(struct object_cache *cache, uint64_t address, uint64_t identity)
{
	struct remote_object *object = xmalloc(sizeof(*object));

	*object = (struct remote_object){address, 64, identity, .bytes = OBJECT_BYTES};
	return objects_add(cache, object);
}

static void an_object_answers_only_for_samples_before_its_confirmation(void **state)
{
	struct object_cache cache = {0};
	const uint64_t before = now_ns() - 1;
	const struct remote_object *object = add(&cache, 0x1000, 7);
	const uint64_t after = object->confirmed_at;

	(void)state;
	assert_ptr_equal(objects_current(&cache, 0, 0x1000, before), object);
	assert_null(objects_current(&cache, 0, 0x1000, after));
	assert_null(objects_confirm(&cache, 0, 0x1000, 8));
	while (now_ns() == after)
		continue;
	assert_ptr_equal(objects_confirm(&cache, 0, 0x1000, 7), object);
	assert_ptr_equal(objects_current(&cache, 0, 0x1000, after), object);
	objects_free(&cache);
}

static void nothing_is_assumed_of_a_process_that_went_while_code_was_replaced(void **state)
{
	struct object_cache cache = {0};
	const struct remote_object *first = add(&cache, 0x1000, 7);

	(void)state;
	assert_ptr_equal(objects_last_known(&cache, 0, 0x1010, now_ns()), first);
	assert_null(objects_last_known(&cache, 0, 0x1040, now_ns()));
	add(&cache, 0x1000, 8);
	assert_null(objects_last_known(&cache, 0, 0x1010, cache.replaced_at));
	objects_free(&cache);
}

static void it_stays_within_its_cap_and_makes_room_again(void **state)
{
	struct object_cache cache = {0};
	uint64_t address = 0x1000;

	(void)state;
	for (int round = 0; round < 3; round++) {
		size_t added = 0;

		while (add(&cache, address += 64, 1))
			assert_true(++added <= MAX_OBJECT_BYTES / OBJECT_BYTES);
		assert_true(added > MAX_OBJECT_BYTES / OBJECT_BYTES / 3);
		objects_trim(&cache, now_ns());
	}
	objects_free(&cache);
	assert_int_equal(cache.bytes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_object_answers_only_for_samples_before_its_confirmation),
		cmocka_unit_test(nothing_is_assumed_of_a_process_that_went_while_code_was_replaced),
		cmocka_unit_test(it_stays_within_its_cap_and_makes_room_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
