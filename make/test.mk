# The goals that run tests: quick, check, test, test-all, test-sanitize and fuzz.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))

.PHONY: unit-tests test-programs check quick
unit-tests: $(UNIT_TESTS)
test-programs: all workloads unit-tests

$(BUILD)/gen/%.skel.h: $(BUILD)/tests/unit/%.bpf.o
	$(make_skeleton)

$(BUILD)/tests/unit/window_test.o $(LINT)/tests/unit/window_test.c.ok: $(BUILD)/gen/window_test.skel.h
$(BUILD)/tests/unit/protocol_test.o $(LINT)/tests/unit/protocol_test.c.ok: \
	$(BUILD)/gen/protocol_test.skel.h

# No packages, lint, sanitizers or guests.
check: test-programs
	$(Q)$(return_build_on_exit); BUILD=$(BUILD) tests/run --host $(FILTER)

# For everyday use: the reports, and a window's way from its trigger to its named stacks.
QUICK_TESTS := unit/ tools/test_capture. tools/test_report_ \
	$(patsubst %,kernel/test_%.,daemon probes record_command targets unwinding waits windows)

quick: test-programs
	$(Q)$(return_build_on_exit); BUILD=$(BUILD) tests/run --host $(QUICK_TESTS)

# Each of these builds has a folder of its own under $(BUILD).
SANITIZER_FLAGS := -O1 -g -fno-omit-frame-pointer -fno-sanitize-recover=all
ASAN_BUILD := BUILD=$(BUILD)/asan CFLAGS='$(SANITIZER_FLAGS) -fsanitize=address,undefined'
TSAN_BUILD := BUILD=$(BUILD)/tsan CFLAGS='$(SANITIZER_FLAGS) -fsanitize=thread'
FUZZ_BUILD := BUILD=$(BUILD)/fuzz CC=$(CLANG) \
	CFLAGS='$(SANITIZER_FLAGS) -fsanitize=fuzzer-no-link,address,undefined'
FUZZ_SECONDS ?= 600
# The recorder and the daemon are the parts with threads.
THREADED_TESTS := unit/ kernel/

$(BUILD)/tests/fuzz/%: $(BUILD)/tests/fuzz/%.o $(ENGINE)
	$(call say,LINK,$@)
	$(Q)$(CC) $(ALL_CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBS)

.PHONY: fuzzers asan-programs fuzz-programs fuzz test test-all test-sanitize
fuzzers: $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*_fuzz.c))

asan-programs:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $(ASAN_BUILD) unit-tests

fuzz-programs:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $(FUZZ_BUILD) fuzzers

fuzz: fuzz-programs
	$(Q)BUILD=$(BUILD) tests/run --fuzz $(FUZZ_SECONDS) $(FILTER)

test: BREVITY := --brief
test-all: MORE_RUNTIMES := scripts/more-runtimes.txt
test test-all:
	$(Q)[ "$$(id -u)" = 0 ] || { echo "The tests load BPF programs: run sudo make $@" >&2; exit 1; }
	$(Q)scripts/packages install build test
	$(Q)scripts/runtimes $(BUILD)/runtimes scripts/runtimes.txt $(MORE_RUNTIMES)
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) --keep-going test-programs
	$(Q)$(return_build_on_exit); BUILD=$(BUILD) tests/run --host --asan --fuzz 2 --guests $(BREVITY) \
		--make lint --make asan-programs --make fuzz-programs --make arm64-quick-programs $(FILTER)
	$(Q)$(if $(BREVITY)$(FILTER),,$(MAKE) --no-print-directory test-static test-newest)

# gcc 12's sanitizers can fail to start where addresses are widely randomized, hence setarch.
test-sanitize:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $(ASAN_BUILD) test-programs
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $(TSAN_BUILD) test-programs
	$(Q)$(return_build_on_exit); export PERFGATE_SANITIZED=1; \
		BUILD=$(BUILD)/asan tests/run --host $(FILTER) && \
		BUILD=$(BUILD)/tsan setarch -R tests/run --host $(or $(FILTER),$(THREADED_TESTS))
