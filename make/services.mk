# The services in other languages that the tests run, and their linters. Guests do not get them.
SERVICE_DIR := $(BUILD)/tests/services
GO_SERVICES := $(wildcard tests/services/*.go)
JAVA_SERVICES := $(wildcard tests/services/*.java)

$(SERVICE_DIR)/%: tests/services/%.go
	$(call say,GO,$<)
	$(Q)mkdir -p $(@D) && $(GO_ENVIRONMENT) go build -o $@ $<

$(SERVICE_DIR)/%.class: tests/services/%.java
	$(call say,JAVAC,$<)
	$(Q)javac -g -Xlint:all -Werror -d $(@D) $<

.PHONY: services lint-services
services: $(GO_SERVICES:%.go=$(BUILD)/%) $(JAVA_SERVICES:%.java=$(BUILD)/%.class)
test-programs: services

lint: lint-services
lint-services: export NODE_PATH := /usr/share/nodejs:/usr/lib/nodejs
lint-services: $(JAVA_SERVICES:%.java=$(BUILD)/%.class)
	$(call say,LINT,tests/services)
	$(Q)for service in $(GO_SERVICES); do $(GO_ENVIRONMENT) go vet $$service || exit; done
	$(Q)eslint --format unix --no-eslintrc -c src/report/html/page/eslintrc.json --env node \
		--parser-options sourceType:script tests/services tests/workloads/*.js
