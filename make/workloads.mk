# The programs that the tests run. To add one with a rule of its own, make it a prerequisite of
# `workloads`; the guests get everything in $(WORKLOAD_DIR).
WORKLOAD_DIR := $(BUILD)/tests/workloads
WORKLOAD_NAMES := $(basename $(notdir $(wildcard tests/workloads/*.c tests/workloads/*.cpp)))
# Those that are about another machine's instructions.
FOREIGN_WORKLOADS_arm64 := oversized paced short_leaf vector_code
FOREIGN_WORKLOADS_x86 := guarded
WORKLOAD_NAMES := $(filter-out $(FOREIGN_WORKLOADS_$(ARCH)),$(WORKLOAD_NAMES))

# Workloads ignore CFLAGS, since tests depend on the shape of their code. A source adds flags of
# its own in a line such as "/* Build flags: -static */".
WORKLOAD_FLAGS := -D_GNU_SOURCE -O2 -g -pthread -Wall -Wextra -Werror -fno-omit-frame-pointer \
	-fno-optimize-sibling-calls -Itests/workloads
# A cross-compiler does not look for lld on the PATH.
WORKLOAD_FLAGS += $(if $(filter arm64,$(ARCH)),-B$(dir $(realpath $(shell command -v ld.lld))))
own_flags = $(shell sed -n 's|^/\* Build flags: \(.*\) \*/$$|\1|p' $(1))

# $(call build_workload,COMPILER,MORE FLAGS) is a recipe.
define build_workload
$(call say,CC,$@)
$(Q)mkdir -p $(@D) && $(1) $(WORKLOAD_FLAGS) -MMD -MP -MF $@.d -o $@ $< $(call own_flags,$<) $(2)
endef

$(WORKLOAD_DIR)/%: tests/workloads/%.c
	$(call build_workload,$(CC))

$(WORKLOAD_DIR)/%: tests/workloads/%.cpp
	$(call build_workload,$(CXX))

$(WORKLOAD_DIR)/%.so: tests/workloads/%.c
	$(call build_workload,$(CC),-shared -fPIC)

$(WORKLOAD_DIR)/%.so: tests/workloads/%.cpp
	$(call build_workload,$(CXX),-shared -fPIC)

.PHONY: workloads
workloads: $(addprefix $(WORKLOAD_DIR)/,$(patsubst lib%,lib%.so,$(WORKLOAD_NAMES)))

# One workload, linked in each way that moves a function's address away from its file offset.
PROBED_FLAGS_fixed := -fno-pie -no-pie
PROBED_FLAGS_static := -static
PROBED_FLAGS_stripped := -rdynamic -s
PROBED_FLAGS_lld := -fuse-ld=lld
PROTECTION_x86 := -fcf-protection=full
PROTECTION_arm64 := -mbranch-protection=standard
PROBED_FLAGS_cet := $(PROTECTION_$(ARCH)) -fstack-protector-all
PROBED_VARIANTS := $(patsubst %,$(WORKLOAD_DIR)/probed-%,fixed static stripped lld cet)

$(PROBED_VARIANTS): $(WORKLOAD_DIR)/probed-%: tests/workloads/probed.c
	$(call build_workload,$(CC),$(PROBED_FLAGS_$*))

workloads: $(PROBED_VARIANTS)

$(BUILD)/tests/unit/probe_plan_test $(BUILD)/tests/unit/probe_sites_test: | $(PROBED_VARIANTS) \
	$(addprefix $(WORKLOAD_DIR)/,oversized probed prologues throwing)

# Programs that call into a library beside them, and the builds that a redeploy puts in place.
WITH_LIBRARY := -L$(WORKLOAD_DIR) -lelsewhere -Wl,-rpath,'$$ORIGIN'
REDEPLOYED_FLAGS_shifted := -DSHIFTED
REDEPLOYED_FLAGS_moved = -DMOVED $(WITH_LIBRARY)
REDEPLOYED_VARIANTS := $(addprefix $(WORKLOAD_DIR)/redeployed-,shifted moved)

$(WORKLOAD_DIR)/calls: tests/workloads/calls.c $(WORKLOAD_DIR)/libelsewhere.so
	$(call build_workload,$(CC),$(WITH_LIBRARY))

$(WORKLOAD_DIR)/guarded: tests/workloads/guarded.c $(WORKLOAD_DIR)/libelsewhere.so
	$(call build_workload,$(CC),$(PROTECTION_arm64) -fno-pie -no-pie -nostartfiles $(WITH_LIBRARY))

$(REDEPLOYED_VARIANTS): $(WORKLOAD_DIR)/redeployed-%: tests/workloads/redeployed.c \
	$(WORKLOAD_DIR)/libelsewhere.so
	$(call build_workload,$(CC),$(REDEPLOYED_FLAGS_$*))

workloads: $(REDEPLOYED_VARIANTS) $(WORKLOAD_DIR)/stack_shapes_fp

$(WORKLOAD_DIR)/stack_shapes_fp: tests/workloads/stack_shapes.c
	$(call build_workload,$(CC),-fno-omit-frame-pointer)

# Writes made-up captures, for the tests and the benchmarks.
workloads: $(WORKLOAD_DIR)/script_capture

$(WORKLOAD_DIR)/script_capture: $(BUILD)/tests/support/script_capture.o $(ENGINE)
	$(call say,LINK,$@)
	$(Q)mkdir -p $(@D) && $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# Writes the profile that the daemon would serve of one.
workloads: $(WORKLOAD_DIR)/scraped_profile

$(WORKLOAD_DIR)/scraped_profile: $(BUILD)/tests/support/scraped_profile.o $(ENGINE)
	$(call say,LINK,$@)
	$(Q)mkdir -p $(@D) && $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
