# `make arm64` cross-builds into $(BUILD)/arm64, against Debian's packages, which it unpacks there.
ARM64 := $(BUILD)/arm64
ARM64_ROOT := $(abspath $(ARM64))/root
ARM64_TOOL := aarch64-linux-gnu
# The cross-compiler comes with headers of an older build of the C library, which must not mix in.
ARM64_HEADERS := -isystem $(ARM64_ROOT)/usr/include/$(ARM64_TOOL) -isystem $(ARM64_ROOT)/usr/include
ARM64_CC := $(ARM64_TOOL)-gcc --sysroot=$(ARM64_ROOT) $(ARM64_HEADERS)
ARM64_MAKE = PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) \
	PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/$(ARM64_TOOL)/pkgconfig:$(ARM64_ROOT)/usr/share/pkgconfig \
	$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(ARM64) AR=$(ARM64_TOOL)-ar OBJCOPY=$(ARM64_TOOL)-objcopy \
	CC='$(ARM64_CC)' CC_FOR_GO='$(ARM64_CC)' RUNTIMES=$(BUILD)/runtimes \
	CXX='$(ARM64_TOOL)-g++ --sysroot=$(ARM64_ROOT)'

# The decoder's test runs on any machine.
$(BUILD)/tests/unit/a64_test.o $(BUILD)/lint/tests/unit/a64_test.c.ok: \
	private ALL_CPPFLAGS := -iquote src/arch/arm64 $(ALL_CPPFLAGS)

$(ARM64)/root.ok: scripts/build-packages.txt scripts/arm64-packages.txt
	$(call say,UNPACK,$(ARM64)/root)
	$(Q)scripts/sysroot $(ARM64_ROOT) arm64 $$(grep -e '-dev$$' $<; grep -v '^#' $(lastword $^))
	$(Q)touch $@

# The JVM and Node are large, and only one guest has them.
$(ARM64)/runtimes.ok: scripts/arm64-runtime-packages.txt | $(ARM64)/root.ok
	$(call say,UNPACK,$<)
	$(Q)scripts/sysroot $(ARM64_ROOT) arm64 $$(grep -v '^#' $<)
	$(Q)touch $@

.PHONY: arm64 arm64-programs arm64-quick-programs
arm64: $(ARM64)/root.ok
	$(Q)+$(ARM64_MAKE) all

arm64-programs: $(ARM64)/root.ok $(ARM64)/runtimes.ok
	$(Q)+$(ARM64_MAKE) all workloads

# One short boot: a call with its stacks, a request with its cause, and gated cycles.
ARM64_QUICK_TESTS := kernel/test_arm64.MainJob Gating.test_cycles_are_sampled_only_in_windows
ARM64_QUICK_WORKLOADS := guarded script socket_server

arm64-quick-programs: $(ARM64)/root.ok
	$(Q)+$(ARM64_MAKE) $(ARM64)/perfgate $(ARM64_QUICK_WORKLOADS:%=$(ARM64)/tests/workloads/%)

# For each guest, the tests of what differs on arm64. The rest are slow there, and some need speed.
ARM64_GUESTS := arm64 arm64-6.1 arm64-runtimes
ARM64_TESTS_arm64 := kernel/test_arm64. kernel/test_hardware_events.Gating. \
	test_fibers_switch test_calls_after_a_longjmp test_a_plugin_throws test_those_that_lead_back \
	test_recursion_tail_calls test_moved_probes_see Usdt.test_every_site Values.test_pointers \
	test_each_call_ends_a_turn test_many_open_on_one_thread test_syscall_span \
	Shapes.test_signal_frames test_frame_pointer_stacks_admit test_an_entry_that_stops_short \
	test_waits_in_calls RiskyTriggers.test_timer_pacer test_ready_means_armed
ARM64_TESTS_arm64-6.1 := test_each_request_is_one_window test_waits_in_requests \
	test_conditions_choose_by_port test_only_the_target_s_share test_a_child_from_its_first_moment \
	test_go.Debian.test_a_call_is_one_window Gating.test_cycles_are_sampled_only_in_windows
ARM64_TESTS_arm64-runtimes := test_java.Arm64.test_stacks test_java.Arm64.test_each_collection \
	test_node.Arm64.test_stacks test_node.Arm64.test_interpreted \
	test_stacks_are_the_runtimes_own test_python.Stacks.test_3_11

.PHONY: test-arm64 test-arm64-quick
test-arm64:
	$(Q)scripts/packages install build test
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) arm64-programs
	$(Q)$(return_build_on_exit); export BUILD=$(BUILD); status=0; $(foreach guest,$(ARM64_GUESTS), \
		tests/run --guest $(guest) --unmarked $(or $(FILTER),$(ARM64_TESTS_$(guest))) || status=1;) \
		exit $$status

test-arm64-quick:
	$(Q)scripts/packages install build test
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) arm64-quick-programs
	$(Q)$(return_build_on_exit); BUILD=$(BUILD) tests/run --guest arm64 $(ARM64_QUICK_TESTS)

test-all: $(if $(FILTER),,test-arm64-quick)
