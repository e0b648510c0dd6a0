# Runs end-to-end tests on the static file, and on the newest build.
.PHONY: test-static test-newest

# $(call test_build,FOLDER,ARGUMENTS) is a recipe: tests/run for FOLDER/perfgate, with the usual workloads.
define test_build
$(Q)mkdir -p $(BUILD)/guest && ln -sfrt $(1) $(addprefix $(BUILD)/,examples guest runtimes tests)
$(Q)$(return_build_on_exit); BUILD=$(1) tests/run $(2)
endef

# The main job, and what leans on the C library or on libsystemd's protocol.
STATIC_TESTS := $(patsubst %,kernel/test_%,static_file. daemon.ServiceManager)

test-static: static workloads
	$(call test_build,$(STATIC),--host $(or $(FILTER),$(STATIC_TESTS)))

# The container's test records and reports.
NEWEST_TESTS := kernel/test_static_file. kernel/test_verifier.

test-newest: newest workloads
	$(call test_build,$(NEWEST),--host $(or $(FILTER),$(NEWEST_TESTS)))
