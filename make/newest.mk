# `make newest` builds with the compilers and libraries of a later Debian, which it unpacks into
# $(BUILD)/newest. A warning fails it. The static file is the one that can run on this machine.
NEWEST := $(BUILD)/newest
NEWEST_SUITE ?= testing
NEWEST_ROOT := $(NEWEST)/root
NEWEST_BUILD := $(NEWEST)/build
NEWEST_TOOLS := base-files coreutils dash findutils grep sed

$(NEWEST)/$(NEWEST_SUITE).ok: scripts/build-packages.txt
	$(call say,UNPACK,$(NEWEST_ROOT))
	$(Q)rm -rf $(NEWEST) && mkdir -p $(NEWEST_BUILD)
	$(Q)SUITE=$(NEWEST_SUITE) scripts/sysroot $(NEWEST_ROOT) $$(dpkg --print-architecture) \
		$$(grep -v '^#' $<) $(NEWEST_TOOLS)
	$(Q)touch $@

.PHONY: newest
newest: $(NEWEST)/$(NEWEST_SUITE).ok
	$(Q)scripts/in-sysroot $(NEWEST_ROOT) $(NEWEST_BUILD) make -j$$(nproc) V=$(V) BUILD=$(NEWEST_BUILD) \
		CC=gcc CFLAGS='-O2 -g -Werror' CLANG='clang -Werror' all static
	$(Q)install $(NEWEST_BUILD)/static/perfgate $(NEWEST)
