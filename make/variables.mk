# The workload whose variables rules read: as it is usually built, and with all of them elsewhere,
# at a fixed address and with no debug data.
VARIABLES_DIR := $(BUILD)/tests/workloads
VARIABLES_SOURCES := $(wildcard tests/workloads/variables/*) tests/workloads/workload.h
VARIABLES_FLAGS_-shifted := -DSHIFTED -g0
VARIABLES_PROGRAM_FLAGS_-shifted := -fno-pie -no-pie

define variables_build
$(VARIABLES_DIR)/libvariables$(1).so: $(VARIABLES_SOURCES)
	$$(call say,CC,$$@)
	$$(Q)mkdir -p $$(@D) && $$(CC) $$(WORKLOAD_FLAGS) $(VARIABLES_FLAGS_$(1)) -shared -fPIC \
		-o $$@ $$(filter %/library.c,$$^)

$(VARIABLES_DIR)/variables$(1): $(VARIABLES_SOURCES) $(VARIABLES_DIR)/libvariables$(1).so
	$$(call say,CC,$$@)
	$$(Q)$$(CC) $$(WORKLOAD_FLAGS) $(VARIABLES_FLAGS_$(1)) $(VARIABLES_PROGRAM_FLAGS_$(1)) -o $$@ \
		$$(filter %/main.c %/other.c,$$^) -L$$(@D) -lvariables$(1) -Wl,-rpath,'$$$$ORIGIN'

workloads: $(VARIABLES_DIR)/variables$(1)
$(BUILD)/tests/unit/values_test: | $(VARIABLES_DIR)/variables$(1)
endef

$(eval $(call variables_build,))
$(eval $(call variables_build,-shifted))
