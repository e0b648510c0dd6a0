# The Java workloads. Their compiler is their linter too.
JAVA_SOURCES := $(wildcard tests/workloads/java/shop/*.java)

$(BUILD)/tests/java/compiled: $(JAVA_SOURCES)
	$(call say,JAVAC,tests/workloads/java)
	$(Q)javac -J-XX:TieredStopAtLevel=1 --release 17 -Xlint:all -Werror -d $(@D) $^ && touch $@

workloads lint: $(BUILD)/tests/java/compiled
