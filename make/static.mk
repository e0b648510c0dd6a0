# `make static` links the usual objects into one file that needs no library.
STATIC := $(BUILD)/static
LEFT_OUT := $(BUILD)/packaging/static/left_out.o
HTTP_ARCHIVE = $(shell $(CC) -print-file-name=libmicrohttpd.a)
# The rest of GnuTLS is reached only by a server that was started with TLS.
TLS_SYMBOLS = $(sort $(filter-out gnutls_global_%,$(filter gnutls_%,$(shell nm -u --quiet $(HTTP_ARCHIVE)))))
# zlib comes first, because a later libelf.a has a crc32() of its own.
STATIC_LIBS = -lz $(HTTP_ARCHIVE) $(TLS_SYMBOLS:%=-Wl,--defsym=%=abort) \
	-Wl,--wrap=dlopen,--defsym=__wrap_dlopen=refuse_dlopen \
	$(shell pkg-config --static --libs $(filter-out libmicrohttpd,$(PACKAGES))) $(OTHER_LIBS)

.PHONY: static
static: $(STATIC)/perfgate

# glibc warns of each function that would load a library at run time, such as getpwnam().
$(STATIC)/perfgate: $(BUILD)/src/cli/main.o $(LEFT_OUT) $(ENGINE)
	$(call say,LINK,$@)
	$(Q)mkdir -p $(@D) && $(CC) $(ALL_CFLAGS) $(LDFLAGS) -static-pie -o $@ $^ $(STATIC_LIBS) \
		$(EXPORT_TRIAL) -Wl,--fatal-warnings,--gc-sections,--strip-debug,-Map=$@.map
