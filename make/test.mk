# The goals that run tests: check, test, test-sanitize and fuzz.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))

.PHONY: unit-tests test-programs check
unit-tests: $(UNIT_TESTS)
test-programs: all workloads unit-tests

# The quick way: no packages, lint, sanitizers or guests.
check: test-programs
	$(Q)$(return_build_on_exit); BUILD=$(BUILD) tests/run --host $(FILTER)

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

.PHONY: fuzzers fuzz test test-sanitize
fuzzers: $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*_fuzz.c))

fuzz:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $(FUZZ_BUILD) fuzzers
	$(Q)BUILD=$(BUILD) tests/run --fuzz $(FUZZ_SECONDS) $(FILTER)

test:
	$(Q)[ "$$(id -u)" = 0 ] || { echo "The tests load BPF programs: run sudo make test" >&2; exit 1; }
	$(Q)scripts/packages install build test
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) --keep-going lint test-programs
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $(ASAN_BUILD) unit-tests
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $(FUZZ_BUILD) fuzzers
	$(Q)$(return_build_on_exit); BUILD=$(BUILD) tests/run --asan --fuzz 3 --host --guests $(FILTER)

# gcc 12's sanitizers can fail to start where addresses are widely randomized, hence setarch.
test-sanitize:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $(ASAN_BUILD) test-programs
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $(TSAN_BUILD) test-programs
	$(Q)$(return_build_on_exit); export PERFGATE_SANITIZED=1; \
		BUILD=$(BUILD)/asan tests/run --host $(FILTER) && \
		BUILD=$(BUILD)/tsan setarch -R tests/run --host $(or $(FILTER),$(THREADED_TESTS))
