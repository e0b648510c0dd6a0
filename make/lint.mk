# `make lint`. To add a check, make it a prerequisite of `lint`. A file is checked again only when
# it or one of its headers changes; `make build/lint/FILE.ok` checks one.
LINT := $(BUILD)/lint
LINTED_FILES := $(shell find $(wildcard .ci bpf examples include packaging scripts src tests vmlinux) \
	-type f -not -path '*/node_modules/*' -not -path 'tests/fuzz/*/*')
starting_with = $(shell awk 'FNR == 1 && /^.!.*$(1)/ { print FILENAME } { nextfile }' $(LINTED_FILES))
SHELL_SCRIPTS = $(sort $(call starting_with,[ \/](ba)?sh) $(filter %.sh %.bash,$(LINTED_FILES)))
PYTHON_SCRIPTS = $(filter-out %.py,$(call starting_with,python3))
# Tests need no annotations, so they get pyflakes only.
TYPED_PYTHON = $(filter-out tests/kernel/% tests/tools/%,$(filter %.py,$(LINTED_FILES)))

# How far clang's analyzer follows each function's paths. Its own default, 225000, takes five times as long.
ANALYZER_NODES ?= 25000

# $(call lint_source,COMPILER,FLAGS,MORE FOR CLANG) is a recipe. gcc finds some faults only when it optimizes.
# Tests run make while lint runs, so the list of headers takes its name only once it is whole.
define lint_source
$(call say,LINT,$<)
$(Q)mkdir -p $(@D) && $(1) $(2) -Werror -MD -MP -MT $@ -MF $@.new -S -o /dev/null $<
$(Q)mv $@.new $@.d
$(Q)clang-tidy --quiet $< -- $(2) $(3) -fno-caret-diagnostics -Qunused-arguments \
	-Wno-unknown-warning-option -Wno-ignored-optimization-argument \
	-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)
$(Q)touch $@
endef

$(LINT)/%.bpf.c.ok: %.bpf.c .clang-tidy
	$(call lint_source,$(CLANG),$(BPF_FLAGS))

$(LINT)/tests/workloads/%.c.ok: tests/workloads/%.c .clang-tidy
	$(call lint_source,$(CC),$(WORKLOAD_FLAGS) $(filter -D% -I% -std%,$(call own_flags,$<)))

$(LINT)/%.cpp.ok: %.cpp .clang-tidy
	$(call lint_source,$(CXX),$(WORKLOAD_FLAGS) $(filter -D% -I% -std%,$(call own_flags,$<)))

$(LINT)/%.c.ok: %.c .clang-tidy | generated
	$(call lint_source,$(CC),$(ALL_CPPFLAGS) -std=gnu11 -pthread -O2 $(WARNINGS))

# Another machine's sources need its compiler and its headers.
$(LINT)/src/arch/arm64/%.c.ok: src/arch/arm64/%.c .clang-tidy
	$(call lint_source,aarch64-linux-gnu-gcc,-D_GNU_SOURCE -Isrc -iquote src/arch/arm64 -Ibpf \
		-std=gnu11 -O2 $(WARNINGS),--target=aarch64-linux-gnu)

# A public header must compile alone, as strict C and as C++.
$(LINT)/include/%.h.ok: include/%.h
	$(call say,LINT,$<)
	$(Q)$(CC) -std=c99 -pedantic $(WARNINGS) -Werror -Iinclude -fsyntax-only -x c $<
	$(Q)$(CXX) -std=c++11 -pedantic -Wall -Wextra -Werror -Iinclude -fsyntax-only -x c++ $<
	$(Q)mkdir -p $(@D) && touch $@

$(LINT)/include/%.bpf.h.ok: include/%.bpf.h
	$(call say,LINT,$<)
	$(Q)echo '#include <$*.bpf.h>' | $(CLANG) $(filter-out -Ibpf -Ivmlinux,$(BPF_FLAGS)) \
		-Werror -fsyntax-only -x c -
	$(Q)mkdir -p $(@D) && touch $@

.PHONY: lint lint-format lint-layout lint-shell lint-python
lint: lint-format lint-layout lint-shell lint-python \
	$(patsubst %,$(LINT)/%.ok,$(filter %.c %.cpp include/%.h,$(LINTED_FILES)))

lint-format:
	$(call say,LINT,format)
	$(Q)clang-format --dry-run --Werror $(filter %.c %.cpp %.h,$(LINTED_FILES))

lint-layout: $(OBJECTS)
	$(call say,LINT,layout)
	$(Q)scripts/check-layout $(OBJECTS)

lint-shell:
	$(call say,LINT,shell)
	$(Q)shellcheck $(SHELL_SCRIPTS)

lint-python:
	$(call say,LINT,python)
	$(Q)pyflakes3 $(filter %.py,$(LINTED_FILES)) $(PYTHON_SCRIPTS)
	$(Q)for files in '$(TYPED_PYTHON)' $(PYTHON_SCRIPTS); do \
		MYPYPATH=tests /usr/bin/mypy --strict --no-error-summary --cache-dir $(LINT)/mypy $$files \
		|| exit; done
