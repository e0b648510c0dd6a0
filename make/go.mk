# The Go workloads, from Debian's Go and from each that scripts/runtimes has installed.
GO_WORKLOADS := tests/workloads/go
GO_SOURCES := $(shell find $(GO_WORKLOADS) -type f)
CC_FOR_GO := gcc
RUNTIMES := $(BUILD)/runtimes
GO_ENVIRONMENT = GOCACHE=$(abspath $(BUILD))/go-cache GOPATH=$(abspath $(BUILD))/go-path GOFLAGS=-buildvcs=false \
	GOTOOLCHAIN=local GOARCH=$(ARCH:x86=amd64) CGO_ENABLED=1 CC='$(CC_FOR_GO)' CGO_CFLAGS='-O2 -g' CGO_LDFLAGS=
GO_DEBIAN := $(shell command -v go)
GO_OTHERS := $(patsubst $(RUNTIMES)/%/bin/go,%,$(wildcard $(RUNTIMES)/go-*/bin/go))

# $(call build_go,GO,FLAGS) is a recipe. It leaves each program in the folder of its target.
define build_go
$(call say,GO,$(@D))
$(Q)mkdir -p $(@D) && cd $(GO_WORKLOADS) && $(GO_ENVIRONMENT) $(1) build $(2) -o $(abspath $(@D))/ ./...
$(Q)touch $@
endef

$(BUILD)/tests/go/debian/built: $(GO_SOURCES)
	$(call build_go,$(GO_DEBIAN))

$(BUILD)/tests/go/%/built: $(GO_SOURCES)
	$(call build_go,$(abspath $(RUNTIMES))/$*/bin/go,-buildmode=pie)

workloads: $(patsubst %,$(BUILD)/tests/go/%/built,$(if $(GO_DEBIAN),debian) $(GO_OTHERS))

.PHONY: lint-go
lint: lint-go
lint-go:
	$(call say,LINT,go)
	$(Q)! gofmt -l $(shell find tests -name '*.go') | grep .
	$(Q)cd $(GO_WORKLOADS) && $(GO_ENVIRONMENT) go vet ./...
