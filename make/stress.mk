# The report command as a program for test_every_function to probe: vectorized, and stripped, with
# its symbols in a debug file. Like any workload, it ignores CFLAGS.
VECTORIZED := $(BUILD)/vectorized
VECTORIZED_FLAGS := -std=gnu11 -pthread -O3 $(if $(filter x86,$(ARCH)),-mavx2)
VECTORIZED_SOURCES := \
	$(filter $(foreach part,base os model arch rule capture report,src/$(part)/%),$(SOURCES)) \
	$(patsubst %,src/cli/%.c,options report time_range user)
REPORT_SHELL := $(BUILD)/tests/workloads/report_shell

# The usual object stands for all that a source includes or embeds.
$(VECTORIZED)/%.o: %.c $(BUILD)/%.o
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D) && $(CC) $(ALL_CPPFLAGS) $(VECTORIZED_FLAGS) -Wa,-I$(PAGE_BUILD) -c -o $@ $<

$(VECTORIZED)/report.a: $(VECTORIZED_SOURCES:%.c=$(VECTORIZED)/%.o)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(REPORT_SHELL): $(VECTORIZED)/tests/support/report_shell.o $(BUILD)/gen/pprof.pb-c.c \
		$(VECTORIZED)/report.a
	$(call say,LINK,$@)
	$(Q)mkdir -p $(@D) && $(CC) $(ALL_CPPFLAGS) $(VECTORIZED_FLAGS) -o $@ $^ $(LIBS)
	$(Q)$(OBJCOPY) --only-keep-debug $@ $@.debug && $(OBJCOPY) --strip-all --add-gnu-debuglink=$@.debug $@

workloads: $(if $(filter x86,$(ARCH)),$(REPORT_SHELL))

.PHONY: stress
stress: export STRESS_FUNCTIONS ?= all
stress: all workloads
	$(Q)$(return_build_on_exit); BUILD=$(BUILD) tests/run --host $(or $(FILTER),kernel/test_every_function)
