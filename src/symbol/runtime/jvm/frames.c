/*
 * A caller's frame is always complete, so its size or its frame pointer leads on. A sample can land
 * where the innermost one is not. There each possible way out is tried, and one is believed only if
 * it leads to a return address whose own callers hold up too. Old return addresses lie about on the
 * stack, so if two ways lead to different callers, the stack is cut.
 */
#include "symbol/runtime/jvm/frames.h"

#include "arch/hotspot.h"
#include "base/text.h"
#include "symbol/runtime/jvm/compiled.h"
#include "symbol/runtime/jvm/method.h"
#include "symbol/unwind/inference.h"

#define CALLERS_CHECKED 3
#define MAX_CODELETS 1024
#define MAX_ENTRY_BYTES 16384
/* Keys of a stub's sites, other than addresses. */
#define WHOLE_STUB 0
#define CALL_STUB 1

static bool evaluate(const struct generated_frame *frame, const uint64_t *registers,
		     struct term term, uint64_t *value)
{
	*value = registers[term.base] + term.offset;
	return term.kind == TERM_SUM || stack_memory_read(frame->memory, *value, value);
}

static enum step take_exit(const struct generated_frame *frame, struct frame_exit exit,
			   uint64_t *registers)
{
	uint64_t ip, sp, least_sp = 0, fp = registers[REGISTER_FP];

	if (!evaluate(frame, registers, exit.ip, &ip))
		return stack_memory_ends_before(frame->memory, ip) ? STEP_PAST_COPY : STEP_FAILED;
	if (exit.least_sp.kind)
		evaluate(frame, registers, exit.least_sp, &least_sp);
	if (!evaluate(frame, registers, exit.sp, &sp) ||
	    MAX(sp, least_sp) < registers[REGISTER_SP] ||
	    (exit.fp.kind && !evaluate(frame, registers, exit.fp, &fp)))
		return STEP_FAILED;
	registers[REGISTER_IP] = arch_unsigned_address(ip);
	registers[REGISTER_SP] = MAX(sp, least_sp);
	registers[REGISTER_FP] = fp;
	return STEP_CALLER;
}

static void read_interpreter(struct jvm *jvm, const struct code_blob *blob)
{
	const struct runtime *runtime = &jvm->common;
	const struct hotspot_layout *layout = &jvm->layout;
	const uint64_t queue = remote_word(runtime, layout->interpreter);
	uint64_t start = remote_word(runtime, queue + layout->queue_buffer);
	const uint64_t end = start + remote_u32(runtime, queue + layout->queue_end);
	struct text text;

	jvm->interpreter = blob->code;
	blob_text(blob, &text);
	for (int i = 0; i < MAX_CODELETS && start < end; i++) {
		const uint32_t size = remote_u32(runtime, start + layout->codelet_size);
		char description[32];

		if (size && size < MAX_ENTRY_BYTES &&
		    remote_string(runtime,
				  remote_word(runtime, start + layout->codelet_description),
				  description, sizeof(description)) &&
		    starts_with(description, "method entry point"))
			vec_push(&jvm->entries,
				 (struct method_entry){
					 start, start + size,
					 hotspot_frame_set_at(&text, start, start + size)});
		start += size;
	}
}

/* A return address is in the blob of the call before it. */
static struct code_blob *blob_at(struct jvm *jvm, uint64_t pc, bool exact, uint64_t time)
{
	struct code_blob *blob = jvm_blob(jvm, pc - !exact, time);

	if (blob && !jvm->interpreter.end && !strcmp(blob->name, "Interpreter"))
		read_interpreter(jvm, blob);
	return blob;
}

/* The method of the interpreted frame that FP points to, if its place in the method fits it. */
static struct java_method *interpreted_method(struct jvm *jvm, const struct generated_frame *frame,
					      uint64_t fp, uint64_t *bcp)
{
	uint64_t address;

	if (!stack_memory_read(frame->memory, fp + HOTSPOT_METHOD_SLOT * WORD_BYTES, &address) ||
	    !stack_memory_read(frame->memory, fp + HOTSPOT_BCP_SLOT * WORD_BYTES, bcp))
		return NULL;

	struct java_method *method = jvm_method(jvm, address, frame->time);

	if (method && method->bytecodes.start == method->bytecodes.end)
		return !*bcp || *bcp == method->bytecodes.start ? method : NULL;
	return method && range_holds(method->bytecodes, *bcp) ? method : NULL;
}

static const struct resolved_site *caller_site(struct jvm *jvm, const struct generated_frame *frame,
					       struct code_blob *blob, const uint64_t *registers)
{
	uint64_t pc = registers[REGISTER_IP];

	if ((pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1]) &&
	    (!frame->memory ||
	     !stack_memory_read(frame->memory, registers[REGISTER_SP] + blob->original_pc, &pc)))
		return NULL;
	return jvm_compiled_site(jvm, blob, pc, false, frame->time);
}

/* Changes REGISTERS. */
static bool are_a_callers(struct jvm *jvm, const struct generated_frame *frame, uint64_t *registers)
{
	for (int depth = 0; depth < CALLERS_CHECKED; depth++) {
		const uint64_t pc = registers[REGISTER_IP];
		const uint64_t fp = registers[REGISTER_FP];
		struct text text;
		uint64_t bcp;

		if (pc == jvm->call_stub_return)
			return fp >= registers[REGISTER_SP];
		if (!range_holds(jvm->code, pc))
			return false;

		struct code_blob *blob = blob_at(jvm, pc, false, frame->time);

		if (!blob)
			return false;
		if (range_holds(jvm->interpreter, pc))
			return fp >= registers[REGISTER_SP] &&
			       (stack_memory_ends_before(frame->memory, fp) ||
				interpreted_method(jvm, frame, fp, &bcp));
		if (!blob->method) {
			blob_text(blob, &text);
			return arch_follows_call(&text, pc);
		}
		if (registers[REGISTER_SP] % HOTSPOT_STACK_ALIGNMENT ||
		    !caller_site(jvm, frame, blob, registers))
			return false;

		const enum step step =
			take_exit(frame, hotspot_sized_exit(blob->frame_size), registers);

		if (step != STEP_CALLER)
			return step == STEP_PAST_COPY;
	}
	return true;
}

static bool returns_to_file(const struct generated_frame *frame, uint64_t address)
{
	const struct resolved_site *site = frame->call_before(frame, address);

	return site && site->location->module->kind == MODULE_FILE;
}

/* Makes CALLER the frame's registers, if it holds up. */
static bool accept(struct jvm *jvm, struct generated_frame *frame, const uint64_t *caller,
		   bool is_stub)
{
	uint64_t scratch[REGISTER_COUNT];

	memcpy(scratch, caller, sizeof(scratch));
	/* The JVM's own C++ calls some stubs. */
	if (!are_a_callers(jvm, frame, scratch) &&
	    !(is_stub && returns_to_file(frame, caller[REGISTER_IP])))
		return false;
	memcpy(frame->registers, caller, sizeof(scratch));
	frame->step = STEP_CALLER;
	return true;
}

static bool try_exits(struct jvm *jvm, struct generated_frame *frame,
		      const struct frame_exits *exits, bool is_stub)
{
	for (size_t i = 0; i < exits->count; i++) {
		uint64_t caller[REGISTER_COUNT];

		memcpy(caller, frame->registers, sizeof(caller));

		const enum step step = take_exit(frame, exits->all[i], caller);

		if (step == STEP_CALLER && accept(jvm, frame, caller, is_stub))
			return true;
		if (step == STEP_PAST_COPY && !i)
			frame->step = step;
	}
	return false;
}

/* Whether two of EXITS lead to callers that hold up, and differ. */
static bool is_ambiguous(struct jvm *jvm, const struct generated_frame *frame,
			 const struct frame_exits *exits)
{
	uint64_t first_ip = 0;
	uint64_t first_sp = 0;

	for (size_t i = 0; i < exits->count; i++) {
		uint64_t caller[REGISTER_COUNT];

		memcpy(caller, frame->registers, sizeof(caller));
		if (take_exit(frame, exits->all[i], caller) != STEP_CALLER)
			continue;

		const uint64_t ip = caller[REGISTER_IP];
		/* The others go on by their frame pointers. */
		const uint64_t sp = range_holds(jvm->interpreter, ip) || ip == jvm->call_stub_return
					    ? 0
					    : caller[REGISTER_SP];

		if ((ip == first_ip && sp == first_sp) || !are_a_callers(jvm, frame, caller))
			continue;
		if (first_ip)
			return true;
		first_ip = ip;
		first_sp = sp;
	}
	return false;
}

static bool try_rule(struct jvm *jvm, struct generated_frame *frame, const struct unwind_rule *rule,
		     bool is_stub)
{
	uint64_t caller[REGISTER_COUNT];
	uint64_t slot;

	memcpy(caller, frame->registers, sizeof(caller));
	return rule && unwind_rule_apply(rule, frame->memory, caller, &slot) == STEP_CALLER &&
	       accept(jvm, frame, caller, is_stub);
}

static struct resolved_site *stub_site(struct jvm *jvm, struct code_blob *blob, uint64_t key)
{
	struct resolved_site *site = map_get(&blob->object.sites, key);

	if (site)
		return site;
	site = site_named(jvm->module, blob->code.start,
			  xasprintf("[%s]", key == CALL_STUB ? "call_stub" : blob->name));
	site->location->frames[0].role = FRAME_RUNTIME;
	return objects_add_site(&jvm->objects, &blob->object, key, site);
}

static const struct resolved_site *interpreted_site(struct jvm *jvm,
						    const struct generated_frame *frame)
{
	const uint64_t live_bcp = frame->registers[HOTSPOT_BCP_REGISTER];
	uint64_t bcp;
	struct java_method *method =
		interpreted_method(jvm, frame, frame->registers[REGISTER_FP], &bcp);

	if (!method || frame->time < method->object.sure_from)
		return NULL;
	/* The frame's own copy is brought up to date only for calls. */
	if (frame->exact && range_holds(method->bytecodes, live_bcp))
		bcp = live_bcp;

	const uint32_t index = bcp ? bcp - method->bytecodes.start : 0;
	const struct resolved_site *site = map_get(&method->object.sites, index);

	if (site || objects_are_full(&jvm->objects))
		return site;

	const struct frame named = jvm_method_frame(jvm, method, index);

	return objects_add_site(&jvm->objects, &method->object, index,
				site_new(jvm->module, method->bytecodes.start + index, &named, 1));
}

static void unwind_interpreted(struct jvm *jvm, struct generated_frame *frame,
			       struct code_blob *blob)
{
	const uint64_t pc = frame->registers[REGISTER_IP];
	const size_t index = count_starting_by(&jvm->entries, pc);
	const struct method_entry *entry = index ? &jvm->entries.items[index - 1] : NULL;
	struct frame_exits exits;
	struct text text;

	exits.count = 0;
	blob_text(blob, &text);
	if (entry && pc < entry->frame_set_at) {
		hotspot_add_entry_exits(&exits, pc, frame->exact, entry->frame_set_at);
	} else if (!frame->exact || !hotspot_add_return_exits(&exits, &text, pc)) {
		if (!jvm->is_unpacking)
			frame->site = interpreted_site(jvm, frame) ?: frame->site;
		exits.all[exits.count++] = hotspot_interpreted_exit(frame->registers);
		if (!frame->exact) {
			frame->step = take_exit(frame, exits.all[0], frame->registers);
			return;
		}
	}
	try_exits(jvm, frame, &exits, false);
}

/* Its size would lead past its caller, if that has the same. A stub of its own is no caller. */
static void add_leaving_exits(const struct generated_frame *frame, const struct code_blob *blob,
			      struct frame_exits *exits)
{
	struct text text;
	uint64_t top;

	blob_text(blob, &text);
	if (stack_memory_read(frame->memory, frame->registers[REGISTER_SP], &top) &&
	    (!range_holds(blob->code, top) ||
	     frame->registers[REGISTER_SP] % HOTSPOT_STACK_ALIGNMENT == 0))
		hotspot_add_leaving_exits(exits, &text, frame->registers);
}

static void unwind_compiled(struct jvm *jvm, struct generated_frame *frame, struct code_blob *blob)
{
	const struct resolved_site *site =
		frame->exact ? jvm_compiled_site(jvm, blob, frame->registers[REGISTER_IP], true,
						 frame->time)
			     : caller_site(jvm, frame, blob, frame->registers);
	struct frame_exits exits;

	if (!site)
		return;
	exits.count = 0;
	if (frame->exact && frame->memory)
		add_leaving_exits(frame, blob, &exits);
	hotspot_add_compiled_exits(&exits, blob->frame_size);
	if (!frame->memory)
		frame->step = STEP_PAST_COPY;
	else if (!frame->exact && !frame->has_registers)
		frame->step = take_exit(frame, exits.all[0], frame->registers);
	else if (!try_rule(jvm, frame, site->rule, false))
		try_exits(jvm, frame, &exits, false);
	if (frame->step != STEP_FAILED && frame->time >= blob->object.sure_from)
		frame->site = site;
}

/* For the few stubs, such as those for SHA and MD5, that use the frame pointer for data. */
static const struct unwind_rule *inferred_rule(struct jvm *jvm, struct code_blob *blob, uint64_t pc,
					       bool exact)
{
	const struct function_starts none = {0};
	struct resolved_site *site = map_get(&blob->object.sites, pc);
	struct text text;

	if (site || objects_are_full(&jvm->objects))
		return site ? site->rule : NULL;
	blob_text(blob, &text);
	site = stub_site(jvm, blob, pc);
	site->rule =
		infer_frame(&(struct inference_query){&text, pc, !exact, .starts = &none}).rule;
	return site->rule;
}

/*
 * These stubs replace a compiled frame with interpreted ones, which hold whatever was on the stack
 * until the JVM has filled them in. False if that has not begun.
 */
static bool unwind_deoptimisation(struct jvm *jvm, struct generated_frame *frame,
				  const struct code_blob *blob)
{
	uint64_t caller[REGISTER_COUNT];

	if (!starts_with(blob->name, "DeoptimizationBlob", "UncommonTrapBlob"))
		return false;
	if (frame->exact)
		return true;
	memcpy(caller, frame->registers, sizeof(caller));
	if (take_exit(frame, hotspot_sized_exit(blob->frame_size), caller) != STEP_CALLER ||
	    !range_holds(jvm->interpreter, caller[REGISTER_IP]))
		return false;
	memcpy(frame->registers, caller, sizeof(caller));
	frame->step = STEP_CALLER;
	jvm->is_unpacking = true;
	return true;
}

static void unwind_stub(struct jvm *jvm, struct generated_frame *frame, struct code_blob *blob)
{
	const uint64_t pc = frame->registers[REGISTER_IP];
	const bool is_frameless = strstr(blob->name, "adapters") ||
				  starts_with(blob->name, "vtable chunks", "InlineCacheBuffer");
	struct frame_exits exits = {0};
	struct frame_exits last = {0};
	struct text text;

	blob_text(blob, &text);
	if (is_frameless && frame->exact)
		hotspot_add_frameless_exits(&exits);
	if (blob->frame_size > 0 && !frame->exact)
		exits.all[exits.count++] = hotspot_sized_exit(blob->frame_size);
	if (!is_frameless)
		hotspot_add_stub_exits(&exits, &text, pc, frame->exact);
	if (pc == jvm->call_stub_return) {
		frame->site = stub_site(jvm, blob, CALL_STUB);
		frame->step = take_exit(frame, exits.all[0], frame->registers);
		return;
	}
	/* With a link register, many stubs need no frame, though they may move SP. */
	if (!CALL_PUSHED_BYTES && frame->exact && !is_frameless &&
	    try_rule(jvm, frame, inferred_rule(jvm, blob, pc, true), true))
		return;
	if (frame->exact) {
		/* One that has set no frame pointer has that of some caller further out. */
		struct frame_exits rivals = exits;

		if (!is_frameless)
			rivals = (struct frame_exits){2, {exits.all[0], hotspot_bare_exit()}};
		if (is_ambiguous(jvm, frame, &rivals))
			return;
	}
	hotspot_add_leaving_exits(&last, &text, frame->registers);
	hotspot_add_compiled_exits(&last, blob->frame_size);
	if (!try_exits(jvm, frame, &exits, !is_frameless) &&
	    !try_rule(jvm, frame, inferred_rule(jvm, blob, pc, frame->exact), true))
		try_exits(jvm, frame, &last, false);
}

bool jvm_unwind(struct jvm *jvm, struct generated_frame *frame)
{
	const uint64_t pc = frame->registers[REGISTER_IP];

	if (frame->native->location->module->kind != MODULE_JIT ||
	    !jvm_is_ready(jvm, frame->time) || !range_holds(jvm->code, pc))
		return false;

	struct code_blob *blob = blob_at(jvm, pc, frame->exact, frame->time);

	frame->breaks_chain = !jvm->keeps_frame_pointers;
	jvm->is_unpacking &= !frame->has_registers && range_holds(jvm->interpreter, pc);
	if (!blob)
		return true;
	if (blob->method) {
		unwind_compiled(jvm, frame, blob);
		return true;
	}
	frame->site = stub_site(jvm, blob, WHOLE_STUB);
	if (frame->memory && range_holds(jvm->interpreter, pc))
		unwind_interpreted(jvm, frame, blob);
	else if (frame->memory && !unwind_deoptimisation(jvm, frame, blob))
		unwind_stub(jvm, frame, blob);
	return true;
}
