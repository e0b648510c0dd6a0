# What captures and reports embed or generate.
$(BUILD)/src/capture/schema.o: src/capture/schema.sql

GENERATED += $(BUILD)/gen/pprof.pb-c.h
OBJECTS += $(BUILD)/gen/pprof.pb-c.o

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: src/report/pprof/%.proto
	$(call say,PROTOC,$<)
	$(Q)mkdir -p $(@D) && protoc --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/gen/%.pb-c.o: $(BUILD)/gen/%.pb-c.c
	$(call say,CC,$<)
	$(Q)$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $<
