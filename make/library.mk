# libperfgate, the public headers, and the programs that are built on them.
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
SONAME := libperfgate.so.0
SHARED_LIBRARY := libperfgate.so.$(VERSION)
LIBRARIES := $(BUILD)/$(SHARED_LIBRARY) $(BUILD)/libperfgate.a
LIBRARY_OBJECTS := $(filter $(BUILD)/src/lib/%,$(OBJECTS))
PUBLIC_HEADERS := $(wildcard include/perfgate/*.h)

all: $(LIBRARIES)

$(LIBRARY_OBJECTS): private ALL_CFLAGS += -fPIC

$(BUILD)/$(SHARED_LIBRARY): $(LIBRARY_OBJECTS) src/lib/libperfgate.map
	$(call say,LINK,$@)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME) \
		-Wl,--version-script,src/lib/libperfgate.map -o $@ $(LIBRARY_OBJECTS) \
		$(shell pkg-config --libs libbpf)

$(BUILD)/libperfgate.a: $(LIBRARY_OBJECTS)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

# $(call install_library,DESTDIR,PREFIX,LIBDIR,INCLUDEDIR) is a recipe.
define install_library
$(Q)install -d "$(1)$(3)/pkgconfig" "$(1)$(4)/perfgate"
$(Q)install -m 644 $(PUBLIC_HEADERS) "$(1)$(4)/perfgate"
$(Q)install -m 644 $(LIBRARIES) "$(1)$(3)"
$(Q)ln -sf $(SHARED_LIBRARY) "$(1)$(3)/$(SONAME)"
$(Q)ln -sf $(SONAME) "$(1)$(3)/libperfgate.so"
$(Q)sed -e 's|@PREFIX@|$(2)|' -e 's|@LIBDIR@|$(3)|' -e 's|@INCLUDEDIR@|$(4)|' \
	-e 's|@VERSION@|$(VERSION)|' -e 's|@MULTIARCH@|$(shell $(CC) -print-multiarch)|' \
	src/lib/perfgate.pc.in >"$(1)$(3)/pkgconfig/perfgate.pc"
$(Q)chmod 644 "$(1)$(3)/pkgconfig/perfgate.pc"
endef

refresh_linker_cache = $(if $(DESTDIR),,$(Q)[ "$$(id -u)" != 0 ] || /sbin/ldconfig)

.PHONY: install-library uninstall-library
install-library: $(LIBRARIES)
	$(call say,INSTALL,libperfgate)
	$(call install_library,$(DESTDIR),$(PREFIX),$(LIBDIR),$(INCLUDEDIR))
	$(refresh_linker_cache)

uninstall-library:
	$(call say,REMOVE,libperfgate)
	$(Q)rm -f $(foreach file,$(notdir $(PUBLIC_HEADERS)),"$(DESTDIR)$(INCLUDEDIR)/perfgate/$(file)") \
		$(foreach file,$(notdir $(LIBRARIES)) $(SONAME) libperfgate.so pkgconfig/perfgate.pc, \
			"$(DESTDIR)$(LIBDIR)/$(file)")
	$(Q)[ ! -d "$(DESTDIR)$(INCLUDEDIR)/perfgate" ] || \
		rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(INCLUDEDIR)/perfgate"
	$(refresh_linker_cache)

# The examples and the tests' programs see only an installed copy, as a user's would.
STAGE := $(abspath $(BUILD))/stage
STAGED := $(BUILD)/stage/lib/pkgconfig/perfgate.pc
staged = $$(PKG_CONFIG_SYSROOT_DIR= PKG_CONFIG_PATH=$(STAGE)/lib/pkgconfig pkg-config $(1) perfgate)

$(STAGED): $(LIBRARIES) $(PUBLIC_HEADERS) src/lib/perfgate.pc.in
	$(call install_library,,$(STAGE),$(STAGE)/lib,$(STAGE)/include)

# $(call build_user_object,FLAGS) is a recipe.
define build_user_object
$(call say,BPF,$@)
$(Q)mkdir -p $(@D) && $(CLANG) -target bpf -O2 -g -Wall -Werror \
	$(call staged,--variable=bpf_cflags) $(if $(SYSROOT),$(BPF_SYSTEM_HEADERS)) $(1) -c -o $@ $<
endef

$(BUILD)/examples/%.bpf.o: examples/%.bpf.c $(STAGED)
	$(call build_user_object)

$(BUILD)/examples/own_events: examples/own_events.c $(STAGED)
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D) && $(CC) $(WARNINGS) $(CFLAGS) -o $@ $< $(call staged,--cflags --libs) \
		-Wl,-rpath,$(STAGE)/lib

STEERED_FLAGS_all :=
STEERED_FLAGS_thread := -DTHREAD
STEERED_FLAGS_cpu0 := -DCPU=0
STEERED_FLAGS_own_cpu := -DCPU='bpf_get_smp_processor_id()'
STEERED_FLAGS_bad_cpu := -DCPU=1000000
STEERED_FLAGS_raw := -DTHREAD -DRAW -DOPENING='"tp_btf/sys_enter"'
STEERED_FLAGS_kprobe := -DTHREAD -DOPENING='"ksyscall/getppid"'
STEERED_FLAGS_uprobe := -DTHREAD -DOPENING='"uprobe/./script:window_open"'
STEERED_FLAGS_idle := -DIDLE
STEERED_FLAGS_unsafe := -DUNSAFE
STEERED_FLAGS_timer := -DOPENING='"tp_btf/hrtimer_start"'
STEERED_FLAGS_lock := -DOPENING='"kprobe/_raw_spin_lock+4"'
STEERED_FLAGS_nowhere := -DOPENING='"kprobe"'
STEERED_FLAGS_misspelled := -DOPENING='"tp/syscalls/sys_enter_getppdi"'
STEERED_OBJECTS := $(patsubst STEERED_FLAGS_%,$(BUILD)/tests/workloads/steered-%.bpf.o, \
	$(filter STEERED_FLAGS_%,$(.VARIABLES)))

$(STEERED_OBJECTS): $(BUILD)/tests/workloads/steered-%.bpf.o: tests/bpf/steered.bpf.c $(STAGED)
	$(call build_user_object,$(STEERED_FLAGS_$*))

$(BUILD)/tests/workloads/plain.bpf.o: tests/bpf/plain.bpf.c $(STAGED)
	$(call build_user_object)

$(BUILD)/tests/workloads/steered: tests/workloads/steered.c $(STAGED)
	$(call build_workload,$(CC),$(CFLAGS) $(STAGE)/lib/libperfgate.a -lbpf)

workloads: $(STEERED_OBJECTS) $(addprefix $(BUILD)/,tests/workloads/plain.bpf.o examples/own_events \
	$(patsubst %.c,%.o,$(wildcard examples/*.bpf.c)))
