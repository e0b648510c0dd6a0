# Runs end-to-end tests on the static file, and on the newest build.
.PHONY: test-static test-newest

# For a guest that has no C library.
$(STATIC)/planted: tests/workloads/planted.c
	$(call build_workload,$(CC),-static)

# $(call test_build,FOLDER,ARGUMENTS) is a recipe: tests/run for FOLDER/perfgate, with the usual workloads.
define test_build
$(Q)mkdir -p $(BUILD)/guest && ln -sfrt $(1) $(addprefix $(BUILD)/,examples guest runtimes tests)
$(Q)$(return_build_on_exit); BUILD=$(1) tests/run $(2)
endef

# The main job, and what leans on the C library or on libsystemd's protocol.
STATIC_TESTS := $(patsubst %,kernel/test_%,static_file. check. daemon.ServiceManager record_command.)

test-static: static $(STATIC)/planted workloads
	$(call test_build,$(STATIC),--host $(or $(FILTER),$(STATIC_TESTS)))

# Between them, these load each kind of BPF program, and use capstone, libdw and libtraceevent.
NEWEST_TESTS := $(STATIC_TESTS) $(patsubst %,kernel/test_%.,verifier probes unwinding planted_causes)

test-newest: newest $(STATIC)/planted workloads
	$(Q)ln -sfrt $(NEWEST) $(STATIC)/planted
	$(call test_build,$(NEWEST),--host $(or $(FILTER),$(NEWEST_TESTS)))
	$(call test_build,$(NEWEST),--guest 6.1 $(or $(FILTER),kernel/test_verifier.))
