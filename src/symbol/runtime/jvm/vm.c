#include "symbol/runtime/jvm/vm.h"

#include "os/clock.h"

#define RETRY_NS (100 * NS_PER_MS)
#define MAX_SEGMENT_SHIFT 12

static void read_heaps(struct jvm *jvm)
{
	const struct runtime *runtime = &jvm->common;
	const struct hotspot_layout *layout = &jvm->layout;
	const uint64_t array = remote_word(runtime, layout->heaps);
	const uint64_t items = remote_word(runtime, array + layout->array_data);
	const uint32_t count = remote_u32(runtime, array + layout->array_length);

	for (uint32_t i = 0; i < count && i < MAX_CODE_HEAPS; i++) {
		const uint64_t heap = remote_word(runtime, items + i * WORD_BYTES);
		const uint64_t memory = heap + layout->heap_memory;
		const uint32_t shift = remote_u32(runtime, heap + layout->heap_segment_shift);

		jvm->heaps[i] = (struct code_heap){
			{remote_word(runtime, memory + layout->space_low),
			 remote_word(runtime, memory + layout->space_high)},
			remote_word(runtime, heap + layout->heap_segment_map + layout->space_low),
			MIN(shift, MAX_SEGMENT_SHIFT),
		};
	}
}

bool jvm_is_ready(struct jvm *jvm, uint64_t time)
{
	const struct runtime *runtime = &jvm->common;
	const struct hotspot_layout *layout = &jvm->layout;

	if (jvm->is_ready || (jvm->tried_at && time < jvm->tried_at + RETRY_NS))
		return jvm->is_ready;
	jvm->tried_at = now_ns();
	if (!hotspot_read_layout(runtime, &jvm->layout))
		return false;
	/* The call stub is made after the heaps, the flags and the counters. */
	jvm->call_stub_return = remote_word(runtime, layout->call_stub_return);
	if (!jvm->call_stub_return)
		return false;
	jvm->code = (struct range){remote_word(runtime, layout->code_low),
				   remote_word(runtime, layout->code_high)};
	read_heaps(jvm);
	jvm->keeps_frame_pointers = hotspot_flag_is_on(runtime, layout, "PreserveFramePointer");
	jvm->unloaded_counter = hotspot_find_counter(runtime, layout, "java.cls.unloadedClasses");
	jvm_watch_unloading(jvm);
	jvm->is_ready = true;
	return true;
}

bool jvm_has_gone(const struct jvm *jvm)
{
	return remote_word(&jvm->common, jvm->layout.call_stub_return) != jvm->call_stub_return;
}

void jvm_watch_unloading(struct jvm *jvm)
{
	const uint64_t count =
		jvm->unloaded_counter ? remote_word(&jvm->common, jvm->unloaded_counter) : 0;

	if (count <= jvm->unloaded_classes)
		return;
	jvm->unloaded_classes = count;
	jvm->unloaded_at = jvm->objects.replaced_at = now_ns();
}

struct remote_object *jvm_add_object(struct jvm *jvm, struct remote_object *object)
{
	/* A class that took an unloaded one's memory can look just like it. */
	jvm_watch_unloading(jvm);
	object->sure_from = jvm->unloaded_at;
	return objects_add(&jvm->objects, object);
}

/* UNSIGNED5: a byte of 192 or more is not the last. From Java 20, no byte is zero. */
uint32_t jvm_next_number(const struct jvm *jvm, struct bytes *stream)
{
	const uint32_t excluded = jvm->version >= 20;
	uint32_t sum = 0;

	for (int i = 0; i < 5 && stream->size; i++) {
		const uint32_t byte = bytes_next(stream);

		sum += (byte - excluded) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}
