# `make install`, `make uninstall` and `make deb`.
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/perfgate
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
UNITDIR ?= $(PREFIX)/lib/systemd/system
# The daemon looks in /etc, but an installation under any other prefix stays within it.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),/etc,$(PREFIX)/etc)

CONFIG := $(SYSCONFDIR)/perfgate/perfgate.conf
MANUAL := $(wildcard README.md CHANGELOG.md docs/*.* examples/*.c)

# $(call install_output,COMMAND,PATH) is a recipe.
define install_output
$(Q)text=$$($(1)) && printf '%s\n' "$$text" | install -D -m 644 /dev/stdin "$(DESTDIR)$(2)"
endef

man_page = awk -v perfgate=$(BUILD)/perfgate -v version=$(VERSION) -v docdir="$(DOCDIR)" \
	-f scripts/man-page.awk packaging/$(1).in
unit = sed -E -e 's|^(Exec[A-Za-z]+=)perfgate |\1$(BINDIR)/perfgate |' \
	$(if $(filter /etc,$(SYSCONFDIR)),,-e '/^Exec.*perfgate daemon/s|$$| -c $(CONFIG)|') \
	packaging/perfgate.service

.PHONY: install uninstall deb
install: $(BUILD)/perfgate install-library
	$(call say,INSTALL,perfgate)
	$(Q)install -D $(BUILD)/perfgate "$(DESTDIR)$(BINDIR)/perfgate"
	$(call install_output,$(call man_page,perfgate.1),$(MANDIR)/man1/perfgate.1)
	$(call install_output,$(call man_page,perfgate.conf.5),$(MANDIR)/man5/perfgate.conf.5)
	$(call install_output,$(unit),$(UNITDIR)/perfgate.service)
	$(Q)install -D -m 644 packaging/perfgate.bash "$(DESTDIR)$(COMPLETIONDIR)/perfgate"
	$(Q)for page in $(MANUAL); do install -D -m 644 $$page "$(DESTDIR)$(DOCDIR)/$$page" || exit; done
	$(Q)[ -e "$(DESTDIR)$(CONFIG)" ] || install -D -m 644 packaging/perfgate.conf "$(DESTDIR)$(CONFIG)"

# A config file that was edited stays, and so do captures.
uninstall: uninstall-library
	$(call say,REMOVE,perfgate)
	$(Q)rm -f "$(DESTDIR)$(BINDIR)/perfgate" "$(DESTDIR)$(MANDIR)/man1/perfgate.1" \
		"$(DESTDIR)$(MANDIR)/man5/perfgate.conf.5" "$(DESTDIR)$(UNITDIR)/perfgate.service" \
		"$(DESTDIR)$(COMPLETIONDIR)/perfgate" $(foreach page,$(MANUAL),"$(DESTDIR)$(DOCDIR)/$(page)")
	$(Q)! cmp -s packaging/perfgate.conf "$(DESTDIR)$(CONFIG)" || rm "$(DESTDIR)$(CONFIG)"
	$(Q)for folder in "$(DESTDIR)$(DOCDIR)/docs" "$(DESTDIR)$(DOCDIR)/examples" "$(DESTDIR)$(DOCDIR)" \
		"$(DESTDIR)$(SYSCONFDIR)/perfgate"; do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; done

DEB_WORK := $(BUILD)/deb
DEB_FOLDER ?= $(BUILD)

deb: all
	$(Q)command -v dpkg-shlibdeps >/dev/null || \
		{ echo "make deb needs the package dpkg-dev" >&2; exit 1; }
	$(Q)rm -rf $(DEB_WORK)
	$(Q)umask 022 && $(MAKE) --no-print-directory install DESTDIR=$(abspath $(DEB_WORK))/debian/perfgate \
		PREFIX=/usr LIBDIR=/usr/lib/$(shell $(CC) -print-multiarch) UNITDIR=/lib/systemd/system
	$(call say,DEB,$(DEB_FOLDER)/perfgate_$(VERSION)_$(shell dpkg --print-architecture).deb)
	$(Q)packaging/debian/build $(VERSION) $(DEB_WORK) $(DEB_FOLDER)
