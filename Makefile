# Everything is written under $(BUILD). Pass V=1 to see the commands.
VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
CLANG ?= clang
OBJCOPY ?= objcopy
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
# The folder of src/arch/ for the compiler's machine, by the kernel's name for it.
ARCH := $(subst x86_64,x86,$(subst aarch64,arm64,$(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))))

Q := $(if $(filter 1,$(V)),,@)
say = $(if $(Q),@printf '  %-7s %s\n' $(1) $(2))
# For goals that run make again: it uses every CPU unless -j says otherwise.
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
# After sudo, the user's own `make` must still be able to write there.
return_build_on_exit = $(if $(SUDO_UID),trap 'chown -hR $(SUDO_UID):$(SUDO_GID) $(BUILD)' EXIT,:)

PACKAGES := libbpf libelf libdw libtraceevent capstone sqlite3 jansson \
	libprotobuf-c zlib libzstd liblzma libmicrohttpd
# These have no file for pkg-config.
OTHER_LIBS := -liberty -lresolv -lunistring -lm
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
ALL_CPPFLAGS = -D_GNU_SOURCE -DPERFGATE_VERSION='"$(VERSION)"' -Isrc -iquote src/arch/$(ARCH) \
	-Ibpf -Iinclude -isystem $(BUILD)/gen $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES))) \
	$(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(CFLAGS)
LIBS = -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) $(OTHER_LIBS)
# `perfgate check` probes this function by name, also once the program is stripped.
EXPORT_TRIAL := -Wl,--export-dynamic-symbol=perfgate_trial
# The BPF programs take the kernel's public types from its headers, and the rest from vmlinux/.
SYSROOT := $(patsubst %/,%,$(shell $(CC) -print-sysroot 2>/dev/null))
BPF_SYSTEM_HEADERS := -idirafter $(SYSROOT)/usr/include/$(shell $(CC) -print-multiarch)
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Wno-unused-parameter \
	-D__TARGET_ARCH_$(ARCH) -Isrc/arch/$(ARCH) -Ibpf -Ivmlinux -Iinclude \
	$(BPF_SYSTEM_HEADERS)

SOURCES := $(sort $(shell find src -path 'src/arch/*/*' -prune -o -name '*.c' -print) \
	$(wildcard src/arch/$(ARCH)/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
ENGINE := $(BUILD)/engine.a
GENERATED := $(patsubst bpf/%.bpf.c,$(BUILD)/gen/%.skel.h,$(wildcard bpf/*.bpf.c))

.PHONY: all clean generated
.DELETE_ON_ERROR:
.SECONDARY:
all: $(BUILD)/perfgate

include $(wildcard make/*.mk)

generated: $(GENERATED)

# Says what is missing before a compiler stumbles on it. Other builds of a library will do.
$(BUILD)/packages.ok: scripts/build-packages.txt
	$(Q)scripts/packages missing build
	$(Q)command -v $(CLANG) >/dev/null && command -v $(BPFTOOL) >/dev/null && \
		pkg-config --print-errors --short-errors --exists $(PACKAGES) || exit 1
	$(Q)mkdir -p $(@D) && touch $@

$(OBJECTS) $(GENERATED): | $(BUILD)/packages.ok

$(BUILD)/perfgate: private LIBS += $(EXPORT_TRIAL)
$(BUILD)/perfgate: $(BUILD)/src/cli/main.o $(ENGINE)
	$(call say,LINK,$@)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(ENGINE): $(filter-out %/cli/main.o,$(OBJECTS))
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/%.o: %.c | $(GENERATED)
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D) && $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/%.bpf.o: %.bpf.c | $(BUILD)/packages.ok
	$(call say,BPF,$<)
	$(Q)mkdir -p $(@D) && $(CLANG) $(BPF_FLAGS) -MMD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.full $<
	$(Q)$(BPFTOOL) gen object $@ $@.full

define make_skeleton
$(call say,SKEL,$@)
$(Q)mkdir -p $(@D) && $(BPFTOOL) gen skeleton $< name $*_bpf >$@
endef

$(BUILD)/gen/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(make_skeleton)

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(ENGINE)
	$(call say,LINK,$@)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) \( $(foreach inner,arm64 asan tsan fuzz runtimes newest,-path $(BUILD)/$(inner) -o) -false \) \
	-prune -o -type f -name '*.d' -print 2>/dev/null)
