#include "symbol/unwind/unwind.h"

#include "arch/machine.h"
#include "symbol/runtime/runtime.h"

/* Where a call pushes nothing, Go's frame pointer points so far below its stack pointer. */
#define GO_RECORD_BELOW_SP (WORD_BYTES - CALL_PUSHED_BYTES)

struct stack_walk {
	struct resolver *resolver;
	struct address_space *space;
	const struct raw_stack *raw;
	struct unwound_stack *trace;
	struct stack_memory memory;
	struct runtime *runtime; /* one that unwinds the code it generates, or NULL */
};

static bool add_site(struct unwound_stack *trace, const struct resolved_site *site)
{
	if (trace->count == MAX_STACK_DEPTH)
		return false;
	trace->stack_pointers[trace->count] = 0;
	trace->sites[trace->count++] = site;
	return true;
}

void trace_drop_tracing(struct unwound_stack *trace)
{
	size_t dropped = 0;

	/* A BPF program has no name when net.core.bpf_jit_kallsyms is off. */
	for (size_t i = 0;
	     i < trace->count && trace->sites[i]->flags & (SITE_TRACING | SITE_UNMAPPED); i++)
		if (trace->sites[i]->flags & SITE_TRACING)
			dropped = i + 1;
	trace->count -= dropped;
	for (size_t i = 0; i < trace->count; i++)
		trace->sites[i] = trace->sites[i + dropped];
}

void unwind_kernel(struct resolver *resolver, const struct raw_stack *raw,
		   struct unwound_stack *trace)
{
	bool in_own_interrupt = raw->in_own_interrupt;
	bool exact = true;

	trace->count = 0;
	trace->cut = CUT_NONE;
	trace->ends_in_chain = false;
	for (size_t i = 0; i < raw->kernel_count; i++) {
		const struct resolved_site *site =
			resolve(resolver, NULL, raw->kernel[i] - !exact, !exact, raw->time);

		add_site(trace, site);
		exact = site->flags & (SITE_INTERRUPT_ENTRY | SITE_EXCEPTION_ENTRY);
		if (in_own_interrupt && site->flags & SITE_INTERRUPT_ENTRY) {
			in_own_interrupt = false;
			trace->count = 0;
		}
	}
	if (in_own_interrupt)
		trace_drop_tracing(trace);
}

static const struct resolved_site *site_at(const struct stack_walk *walk, uint64_t address)
{
	return resolve(walk->resolver, walk->space, address, false, walk->raw->time);
}

/* Returns the caller's site, or NULL if ADDRESS is not code or the trace is full. */
static const struct resolved_site *add_caller(const struct stack_walk *walk, uint64_t address,
					      bool exact)
{
	const struct resolved_site *site =
		resolve(walk->resolver, walk->space, address - !exact, !exact, walk->raw->time);

	return !(site->flags & SITE_UNMAPPED) && add_site(walk->trace, site) ? site : NULL;
}

static bool has_table_rule(const struct resolved_site *site)
{
	return site->rule && !(site->flags & SITE_INFERRED);
}

static const struct resolved_site *call_before(const struct stack_walk *walk, uint64_t address)
{
	const struct resolved_site *site =
		address ? resolve(walk->resolver, walk->space, address - 1, true, walk->raw->time)
			: NULL;

	return site && !(site->flags & (SITE_UNMAPPED | SITE_NO_CALL)) ? site : NULL;
}

static const struct resolved_site *call_for_runtime(const struct generated_frame *frame,
						    uint64_t address)
{
	return call_before(frame->walk, address);
}

static enum module_kind code_for_runtime(const struct generated_frame *frame, uint64_t address)
{
	const struct stack_walk *walk = frame->walk;
	struct validity validity = {0};
	const struct space_mapping *mapping = mappings_find(
		&walk->space->code, address, frame->time, walk->space->context->lost_at, &validity);

	if (!mapping || mapping->name)
		return MODULE_UNKNOWN;
	return mapping->content.image ? MODULE_FILE : MODULE_JIT;
}

/* Offers the trace's last frame to the runtime, whose names then replace that of the address. */
static bool ask_runtime(const struct stack_walk *walk, struct generated_frame *frame)
{
	struct unwound_stack *trace = walk->trace;
	const struct resolved_site **last = &trace->sites[trace->count - 1];

	frame->time = walk->raw->time;
	frame->native = *last;
	frame->call_before = call_for_runtime;
	frame->code_at = code_for_runtime;
	frame->walk = walk;
	frame->step = STEP_FAILED;
	if (!walk->runtime->build->ops->unwind(walk->runtime, frame))
		return false;
	if (frame->site)
		*last = frame->site;
	if (frame->served)
		add_site(trace, frame->served);
	return true;
}

/* Names the trace's last frame, which is from the kernel's chain. False if the chain is no good. */
static bool name_in_chain(const struct stack_walk *walk, uint64_t ip, bool exact)
{
	if (!walk->runtime || has_table_rule(walk->trace->sites[walk->trace->count - 1]))
		return true;

	uint64_t registers[REGISTER_COUNT] = {[REGISTER_IP] = ip};
	struct generated_frame frame = {.registers = registers, .exact = exact};

	return !ask_runtime(walk, &frame) || !frame.breaks_chain;
}

static bool is_trampoline(const struct raw_stack *raw, uint64_t address)
{
	return raw->uprobes.trampoline && address == raw->uprobes.trampoline;
}

static bool is_in_trampoline(const struct raw_stack *raw, uint64_t ip)
{
	return raw->uprobes.trampoline && ip - raw->uprobes.trampoline < UPROBE_SLOT_BYTES;
}

/* A probed instruction runs as a copy in the "[uprobes]" page. */
static uint64_t true_ip(const struct raw_stack *raw, uint64_t ip)
{
	const uint64_t offset = ip - raw->uprobes.trampoline;

	if (!raw->uprobes.stepping || offset >= UPROBE_PAGE_BYTES || offset < UPROBE_SLOT_BYTES)
		return ip;
	return raw->uprobes.stepping + offset % UPROBE_SLOT_BYTES;
}

/* The next return after INDEX for another slot: a tail call lists one slot twice. */
static size_t next_return(const struct raw_stack *raw, size_t index)
{
	const uint64_t slot = raw->returns[index].slot;

	while (index < raw->uprobes.return_count && raw->returns[index].slot == slot)
		index++;
	return index;
}

/*
 * Tells which entries of the kernel's chain were hijacked. Newer kernels replace each trampoline
 * with the next listed return, even where the chain has skipped that return's slot.
 */
struct hijacks {
	const struct raw_stack *raw;
	size_t replaced;
};

static struct hijacks hijacks_of(const struct raw_stack *raw)
{
	for (size_t i = 1; raw->uprobes.return_count && i < raw->user_count; i++)
		if (is_trampoline(raw, raw->user[i]))
			return (struct hijacks){raw, raw->uprobes.return_count};
	return (struct hijacks){raw, 0};
}

/* Takes the entries in order. */
static bool is_hijacked(struct hijacks *hijacks, uint64_t address)
{
	const struct raw_stack *raw = hijacks->raw;

	if (hijacks->replaced >= raw->uprobes.return_count ||
	    address != raw->returns[hijacks->replaced].address)
		return is_trampoline(raw, address);
	hijacks->replaced++;
	return true;
}

/*
 * A chain misses the return address of a function that has not set up its frame. So if a whole
 * chain has too few hijacked entries, the innermost returns are missing. Gives the first of the
 * rest.
 */
static size_t first_return_in_chain(const struct raw_stack *raw)
{
	struct hijacks hijacks = hijacks_of(raw);
	size_t hijacked = 0;
	size_t slots = 0;
	size_t index = 0;

	if (!raw->uprobes.return_count)
		return 0;
	for (size_t i = 1; i < raw->user_count; i++)
		hijacked += is_hijacked(&hijacks, raw->user[i]);
	for (size_t i = 0; i < raw->uprobes.return_count; i = next_return(raw, i))
		slots++;
	for (; slots > hijacked; slots--)
		index = next_return(raw, index);
	return index;
}

/* Whether only start-up code can be missing. Frames before FIRST do not count. */
static bool is_near_root(const struct unwound_stack *trace, size_t first)
{
	enum {
		FRAMES_BEYOND_ROOT = 4
	};

	for (size_t i = trace->count; i > first && i + FRAMES_BEYOND_ROOT > trace->count; i--)
		if (trace->sites[i - 1]->flags & (SITE_NEAR_ROOT | SITE_ENTRY_POINT))
			return true;
	return false;
}

/* A chain of frame pointers does not say why it ended, so the names have to. */
static bool reached_root(const struct unwound_stack *trace, size_t first)
{
	return is_near_root(trace, first) ||
	       (trace->count > first + 1 &&
		trace->sites[trace->count - 1]->flags & SITE_MAYBE_ROOT &&
		!(trace->sites[trace->count - 2]->flags & SITE_MAYBE_ROOT));
}

/*
 * Where calls push nothing, code without frame pointers seldom touches the register. The chain then
 * seems whole, but leaves out the callers of that code.
 */
static bool is_skipped_by_chain(const struct stack_walk *walk, const struct resolved_site *site)
{
	return !CALL_PUSHED_BYTES && (walk->runtime ? has_table_rule(site) : site->rule != NULL) &&
	       !(site->flags & SITE_GO) && !unwind_rule_is_signal_frame(site->rule) &&
	       !unwind_rule_has_record(site->rule);
}

/* Adds the callers in the kernel's chain from FIRST on; NEXT is the first return that they use. */
static void add_chain(const struct stack_walk *walk, size_t first, size_t next)
{
	const struct raw_stack *raw = walk->raw;
	struct hijacks hijacks = hijacks_of(raw);

	walk->trace->ends_in_chain = true;
	for (size_t i = 1; i < raw->user_count; i++) {
		uint64_t address = raw->user[i];
		const bool hijacked = is_hijacked(&hijacks, address);

		if (i < first)
			continue;
		if (hijacked && next < raw->uprobes.return_count) {
			address = raw->returns[next].address;
			next = next_return(raw, next);
		}
		if (is_trampoline(raw, address) ||
		    is_skipped_by_chain(walk, walk->trace->sites[walk->trace->count - 1]) ||
		    !add_caller(walk, address, false) || !name_in_chain(walk, address, false))
			return;
	}
}

/* The kernel lists a hijacked return under SP at the entry: its slot, if the call pushed it. */
static uint64_t real_return(const struct raw_stack *raw, const uint64_t *caller, uint64_t slot)
{
	uint64_t address = caller[REGISTER_IP];

	slot = CALL_PUSHED_BYTES ? slot : caller[REGISTER_SP];
	for (size_t i = 0; is_trampoline(raw, address) && i < raw->uprobes.return_count; i++)
		if (raw->returns[i].slot == slot)
			address = raw->returns[i].address;
	return address;
}

/* Whether SITE's function has stored its frame record, and has yet to point to it. */
static bool is_about_to_join_chain(const struct stack_walk *walk, const struct resolved_site *site)
{
	const struct raw_stack *raw = walk->raw;

	return unwind_rule_has_record(site->rule) &&
	       !unwind_rule_has_record_at_fp(site->rule, raw->registers) && raw->user_count > 1 &&
	       (is_trampoline(raw, raw->user[1]) || call_before(walk, raw->user[1]));
}

/*
 * A chain skips the caller of a function whose return address is still in a register. False if the
 * chain is no good.
 */
static bool add_unsaved_caller(const struct stack_walk *walk, const struct resolved_site *site)
{
	const struct stack_memory none = {};
	uint64_t registers[REGISTER_COUNT];
	uint64_t slot;

	if (CALL_PUSHED_BYTES || !walk->raw->registers || !site->rule)
		return true;

	struct unwind_rule *frameless =
		is_about_to_join_chain(walk, site) ? unwind_rule_new(arch_frameless_rule()) : NULL;

	memcpy(registers, walk->raw->registers, sizeof(registers));

	const enum step step = unwind_rule_apply(frameless ?: site->rule, &none, registers, &slot);
	const uint64_t address = real_return(walk->raw, registers, slot);

	unwind_rule_free(frameless);
	return step != STEP_CALLER ||
	       (call_before(walk, address) && add_caller(walk, address, false) &&
		name_in_chain(walk, address, false));
}

static bool walk_chain(const struct stack_walk *walk)
{
	const struct raw_stack *raw = walk->raw;
	struct unwound_stack *trace = walk->trace;
	const size_t first = trace->count;
	const size_t next = first_return_in_chain(raw);
	const bool returning = is_in_trampoline(raw, raw->user[0]);

	add_site(trace, returning ? resolver_page(walk->resolver, "[uprobes]")
				  : site_at(walk, true_ip(raw, raw->user[0])));
	if (!name_in_chain(walk, raw->user[0], true))
		return false;
	if (returning && next)
		add_caller(walk, raw->returns[0].address, false);
	else if (trace->count > first && !add_unsaved_caller(walk, trace->sites[first]))
		return false;

	const size_t callers = trace->count;

	add_chain(walk, 1, next);
	if (reached_root(trace, first))
		return true;
	/* The chain is cut, so it is the outermost returns that are missing. */
	if (next && !returning) {
		trace->count = callers;
		add_chain(walk, 1, 0);
	}
	return false;
}

/* Go may keep a frame's record just below SP, so that the copy lacks the innermost. */
static bool read_link(const struct stack_walk *walk, uint64_t *link)
{
	const struct unwound_stack *trace = walk->trace;

	if (!GO_RECORD_BELOW_SP || *link + GO_RECORD_BELOW_SP != walk->memory.start)
		return stack_memory_read(&walk->memory, *link, link);
	for (size_t i = trace->kernel_count; i < trace->count; i++) {
		if (trace->stack_pointers[i] > walk->memory.start) {
			*link = trace->stack_pointers[i] - GO_RECORD_BELOW_SP;
			return trace->sites[i]->flags & SITE_GO;
		}
	}
	return false;
}

/*
 * The kernel's chain goes on where the copied memory ends. It joins the walk if it passes through
 * FP, the frame pointer of the last frame that was found.
 */
static bool splice_chain(const struct stack_walk *walk, uint64_t fp)
{
	const struct raw_stack *raw = walk->raw;
	const size_t first = walk->trace->count;
	uint64_t link = raw->registers[REGISTER_FP];
	size_t index = 1;
	size_t next = 0;

	for (; link != fp; index++)
		if (index >= raw->user_count || !read_link(walk, &link))
			return false;
	while (next < raw->uprobes.return_count && raw->returns[next].slot < fp)
		next++;
	add_chain(walk, index, next);
	return reached_root(walk->trace, first);
}

/* The probed function has returned: its slot is just below SP, or among what was pushed since. */
static enum step step_out_of_trampoline(const struct stack_walk *walk, uint64_t *registers,
					uint64_t *slot)
{
	const struct raw_stack *raw = walk->raw;
	const uint64_t sp = registers[REGISTER_SP];
	const int offset =
		arch_trampoline_return_offset(registers[REGISTER_IP] - raw->uprobes.trampoline);

	for (size_t i = 0; i < raw->uprobes.return_count; i++) {
		*slot = raw->returns[i].slot;
		if (*slot + CALL_PUSHED_BYTES - sp <= TRAMPOLINE_SAVED_BYTES) {
			registers[REGISTER_IP] = raw->returns[i].address;
			registers[REGISTER_SP] = *slot + CALL_PUSHED_BYTES;
			return STEP_CALLER;
		}
	}
	*slot = sp + offset;
	if (offset < 0 || !stack_memory_read(&walk->memory, *slot, &registers[REGISTER_IP]))
		return STEP_FAILED;
	registers[REGISTER_SP] = *slot + WORD_BYTES;
	return STEP_CALLER;
}

/* A rule from the instructions is believed only if it leads to just after a call. */
static enum step step_by_inference(const struct stack_walk *walk, const struct unwind_rule *rule,
				   uint64_t *registers, uint64_t *slot)
{
	uint64_t caller[REGISTER_COUNT];

	memcpy(caller, registers, sizeof(caller));

	const enum step step = unwind_rule_apply(rule, &walk->memory, caller, slot);

	if (step == STEP_FAILED ||
	    (step == STEP_CALLER && !call_before(walk, real_return(walk->raw, caller, *slot))))
		return step_by_frame_pointer(&walk->memory, registers, slot);
	memcpy(registers, caller, sizeof(caller));
	return step;
}

/* By the best that is known of SITE's code. */
static enum step step_out_of(const struct stack_walk *walk, const struct resolved_site *site,
			     uint64_t *registers, uint64_t *slot)
{
	if (has_table_rule(site))
		return unwind_rule_apply(site->rule, &walk->memory, registers, slot);
	if (site->rule)
		return step_by_inference(walk, site->rule, registers, slot);
	if (site->flags & SITE_ENTRY_POINT ||
	    (site->flags & SITE_NEAR_ROOT && !registers[REGISTER_FP]))
		return STEP_OUTERMOST;
	return step_by_frame_pointer(&walk->memory, registers, slot);
}

/* Why the step out of SITE led to no caller. */
static enum cut_cause cause_at(const struct resolved_site *site)
{
	if (site->flags & (SITE_UNREAD | SITE_UNMAPPED))
		return CUT_FILE;
	if (site->flags & SITE_FOREIGN)
		return CUT_CHAIN;
	if (site->flags & SITE_SWITCHES_STACKS)
		return CUT_MEMORY;
	return site->location->module->kind == MODULE_JIT ? CUT_JIT : CUT_CODE;
}

/* A copy that ends with a page, unasked, met memory that could not be read. */
static enum cut_cause cause_past_copy(const struct stack_memory *memory)
{
	const bool is_short =
		memory->size % PAGE_BYTES && (memory->start + memory->size) % PAGE_BYTES == 0;

	return is_short || !memory->size ? CUT_MEMORY : CUT_COPY;
}

/* Adds the frames of the stack that the runtime has set aside. Returns false if there is none. */
static bool add_saved_stack(const struct stack_walk *walk)
{
	struct runtime *runtime = space_runtime(walk->space);
	struct saved_stack saved;

	if (!runtime || !runtime->build->ops->saved_stack ||
	    !runtime->build->ops->saved_stack(runtime, walk->raw, &saved))
		return false;

	const unsigned int last = runtime->build->has_stale_frame_pointers ? SITE_LARGE_FRAME : 0;
	const struct resolved_site *site = add_caller(walk, saved.ip, false);

	if (site && site->flags & SITE_FRAMELESS)
		site = add_caller(walk, saved.top, false);
	for (size_t i = 0; site && !(site->flags & last) && i < saved.count; i++)
		site = add_caller(walk, saved.callers[i],
				  site->rule && unwind_rule_is_signal_frame(site->rule));
	return true;
}

/* The STEP out of SITE has failed, which leaves a saved stack or the kernel's chain. */
static enum cut_cause finish_by_chain(const struct stack_walk *walk,
				      const struct resolved_site *site, enum step step,
				      const uint64_t *registers)
{
	const size_t first = walk->trace->count;
	const bool has_switched = site->flags & SITE_SWITCHES_STACKS;

	if (has_switched && add_saved_stack(walk))
		return reached_root(walk->trace, first) ? CUT_NONE : CUT_DEPTH;
	if (has_switched && site->flags & SITE_NEAR_ROOT)
		return CUT_NONE;
	if ((!site->rule || site->flags & SITE_GO ||
	     unwind_rule_has_record_at_fp(site->rule, registers)) &&
	    (has_switched ||
	     registers[REGISTER_FP] + GO_RECORD_BELOW_SP >= registers[REGISTER_SP]) &&
	    splice_chain(walk, registers[REGISTER_FP]))
		return CUT_NONE;
	if (step == STEP_PAST_COPY && !(site->flags & (SITE_UNREAD | SITE_UNMAPPED)))
		return cause_past_copy(&walk->memory);
	return cause_at(site);
}

/* The runtime has found no caller for FRAME. */
static enum cut_cause finish_generated(const struct stack_walk *walk,
				       const struct generated_frame *frame)
{
	const uint64_t fp = frame->registers[REGISTER_FP];

	if (!frame->breaks_chain && fp >= frame->registers[REGISTER_SP] && splice_chain(walk, fp))
		return CUT_NONE;
	if (frame->step != STEP_PAST_COPY)
		return CUT_RUNTIME;
	return frame->breaks_chain ? CUT_JAVA : cause_past_copy(&walk->memory);
}

static enum cut_cause walk_memory(const struct stack_walk *walk, uint64_t ip)
{
	const struct raw_stack *raw = walk->raw;
	const struct resolved_site *trampoline =
		raw->uprobes.trampoline ? resolver_page(walk->resolver, "[uprobes]") : NULL;
	const struct resolved_site *site =
		trampoline && is_in_trampoline(raw, ip) ? trampoline : site_at(walk, ip);
	uint64_t registers[REGISTER_COUNT];

	memcpy(registers, raw->registers, sizeof(registers));
	registers[REGISTER_IP] = ip;
	walk->trace->ends_in_chain = false;
	if (!add_site(walk->trace, site))
		return CUT_DEPTH;

	for (bool exact = true, generated = false;;) {
		const uint64_t sp = registers[REGISTER_SP];
		const struct resolved_site *callee = site;
		struct generated_frame frame = {
			.memory = &walk->memory,
			.registers = registers,
			.exact = exact,
			.has_registers = !generated,
		};
		uint64_t slot = 0;

		walk->trace->stack_pointers[walk->trace->count - 1] = sp;
		generated = walk->runtime && !has_table_rule(site) && ask_runtime(walk, &frame);

		const enum step step = generated ? frame.step
				       : site == trampoline
					       ? step_out_of_trampoline(walk, registers, &slot)
					       : step_out_of(walk, site, registers, &slot);

		if (step == STEP_OUTERMOST)
			return CUT_NONE;
		if (step == STEP_FAILED || step == STEP_PAST_COPY)
			return generated ? finish_generated(walk, &frame)
					 : finish_by_chain(walk, site, step, registers);

		exact = step == STEP_INTERRUPTED;
		ip = registers[REGISTER_IP];
		/* Only a signal's own stack leads downwards, and there the copy ends. */
		if (registers[REGISTER_SP] < sp + !frame.exact) {
			if (step != STEP_INTERRUPTED)
				return cause_at(site);
			if (ip)
				add_caller(walk, ip, true);
			return CUT_MEMORY;
		}
		/* Fibers end their stacks so. After a mere guess, a zero proves nothing. */
		if (!ip)
			return has_table_rule(site) ? CUT_NONE : cause_at(site);
		if (step == STEP_INTERRUPTED && trampoline && is_in_trampoline(raw, ip)) {
			site = trampoline;
			if (!add_site(walk->trace, site))
				return CUT_DEPTH;
			continue;
		}
		registers[REGISTER_IP] = real_return(raw, registers, slot);
		if (is_trampoline(raw, registers[REGISTER_IP]))
			return CUT_MEMORY;
		site = add_caller(walk, registers[REGISTER_IP], exact);
		if (!site)
			return has_table_rule(callee) ? CUT_FILE : cause_at(callee);
		if (!CALL_PUSHED_BYTES &&
		    (generated ? has_table_rule(site) : !callee->rule && site->rule))
			unwind_rule_place_by_record(site->rule, registers);
		/* A signal's own stack may also lie above the one that it interrupted. */
		if (step == STEP_INTERRUPTED &&
		    registers[REGISTER_SP] - sp > MAX_SIGNAL_FRAME_BYTES &&
		    registers[REGISTER_SP] - walk->memory.start > walk->memory.size)
			return finish_by_chain(walk, site, step, registers) ? CUT_MEMORY : CUT_NONE;
	}
}

static enum cut_cause walk_from_registers(const struct stack_walk *walk)
{
	struct unwound_stack *trace = walk->trace;
	const uint64_t ip = true_ip(walk->raw, walk->raw->registers[REGISTER_IP]);
	const size_t first = trace->count;
	const enum cut_cause cause = walk_memory(walk, ip);

	if (!cause || !first || !(trace->sites[first - 1]->flags & SITE_BREAKPOINT_ENTRY))
		return cause;
	/* Early in a probe's trap, the IP is past an instruction that has not run. */
	trace->count = first;
	if (!walk_memory(walk, ip - BREAKPOINT_BYTES))
		return CUT_NONE;
	trace->count = first;
	return walk_memory(walk, ip);
}

static void drop_wrappers(struct unwound_stack *trace, size_t first)
{
	size_t kept = first;

	for (size_t i = first; i < trace->count; i++) {
		trace->stack_pointers[kept] = trace->stack_pointers[i];
		trace->sites[kept] = trace->sites[i];
		kept += i == first || !(trace->sites[i]->flags & SITE_WRAPPER);
	}
	trace->count = kept;
}

void unwind_user(struct resolver *resolver, const struct raw_stack *raw,
		 struct unwound_stack *trace)
{
	trace->kernel_count = trace->count;
	if (!raw->registers && !raw->user_count && !raw->runtime_size)
		return;

	struct stack_walk walk = {
		.resolver = resolver,
		.space = processes_space(&resolver->processes, raw->pid, raw->time),
		.raw = raw,
		.trace = trace,
	};
	struct runtime *runtime = space_runtime(walk.space);
	const size_t first = trace->count;
	struct raw_stack shortened;

	/* Only the first record of its chain is found through a register. */
	if (runtime && runtime->build->has_stale_frame_pointers && raw->user_count > 2) {
		shortened = *raw;
		shortened.user_count = 2;
		walk.raw = &shortened;
	}
	walk.runtime = runtime && runtime->build->ops->unwind ? runtime : NULL;
	if (!raw->registers && !raw->user_count) {
		trace->cut = add_saved_stack(&walk) ? CUT_DEPTH : CUT_NONE;
	} else if (!raw->registers ||
		   (raw->user_count &&
		    (!raw->memory_size || site_at(&walk, raw->user[0])->flags & SITE_FOREIGN))) {
		trace->cut = walk_chain(&walk) ? CUT_NONE : CUT_CHAIN;
	} else {
		walk.memory = (struct stack_memory){raw->registers[REGISTER_SP], raw->memory,
						    raw->memory_size};
		trace->cut = walk_from_registers(&walk);
	}
	if (trace->cut && trace->count == MAX_STACK_DEPTH) {
		trace->cut = CUT_DEPTH;
	} else if (trace->cut && is_near_root(trace, first)) {
		trace->cut = CUT_NONE;
		trace->ends_in_chain = true;
	}
	drop_wrappers(trace, first);
}
