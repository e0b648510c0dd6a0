# `make bench` runs every benchmark; FILTER=tail picks by name.
$(BUILD)/tests/bench/%: $(BUILD)/tests/bench/%.o $(ENGINE)
	$(call say,LINK,$@)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

.PHONY: bench bench-programs
bench-programs: all workloads $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/*.c))

bench:
	$(Q)scripts/packages install build test bench
	$(Q)scripts/runtimes $(BUILD)/runtimes scripts/runtimes.txt scripts/more-runtimes.txt
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) bench-programs
	$(Q)$(return_build_on_exit); BUILD=$(BUILD) tests/bench/run $(FILTER)
