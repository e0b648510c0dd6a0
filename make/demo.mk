# `sudo make demo` finds out why a few of the example server's requests are slow.
DEMO_SERVER := $(BUILD)/examples/session-server
DEMO_CAPTURE ?= $(BUILD)/demo.db
DEMO_DURATION ?= 10s

$(DEMO_SERVER): examples/session-server.c
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D) && $(CC) -O2 -g -pthread $(WARNINGS) -o $@ $<

.PHONY: demo
test-programs: $(DEMO_SERVER)

demo:
	$(Q)[ "$$(id -u)" = 0 ] || { echo "Profiling needs root: run sudo make demo" >&2; exit 1; }
	$(Q)scripts/packages install build
	$(Q)$(return_build_on_exit); $(MAKE) $(SUBMAKE_FLAGS) all $(DEMO_SERVER)
	@echo
	@$(DEMO_SERVER) 0 & server=$$!; trap "kill $$server; wait" EXIT; trap exit INT TERM HUP; \
		record="$(BUILD)/perfgate record -p $$server -d $(DEMO_DURATION) -o $(DEMO_CAPTURE)"; \
		echo "$$record" && $$record
	@echo
	$(BUILD)/perfgate report $(DEMO_CAPTURE)
