# The HTML report's page, joined into one file that html.c embeds. Only its lint needs Node.
PAGE := src/report/html/page
PAGE_BUILD := $(BUILD)/gen/page
PAGE_SCRIPTS := $(sort $(filter-out %/main.js,$(wildcard $(PAGE)/*.js))) $(PAGE)/main.js

# The modules become one: their top-level names are distinct, and only main.js runs anything.
$(PAGE_BUILD)/page.js: $(PAGE_SCRIPTS) $(PAGE) make/page.mk
	$(call say,JOIN,$@)
	$(Q)mkdir -p $(@D) && sed -e '/^import .*;$$/d' -e '/^import {$$/,/;$$/d' \
		-e 's/^export //' $(PAGE_SCRIPTS) >$@

# The page's policy names its script and style by hash. A line break follows each opening tag.
page_hash = $$({ echo; cat $(1); } | sha256sum | cut -c -64 | tr a-f A-F | basenc -d --base16 | base64)

$(PAGE_BUILD)/page.html: $(PAGE)/page.html $(PAGE)/page.css $(PAGE_BUILD)/page.js
	$(call say,JOIN,$@)
	$(Q)sed -e "s|@STYLE_HASH@|$(call page_hash,$(PAGE)/page.css)|" \
		-e "s|@SCRIPT_HASH@|$(call page_hash,$(PAGE_BUILD)/page.js)|" \
		-e '\|^/\* page.css \*/$$|{r $(PAGE)/page.css' -e 'd}' \
		-e '\|^// page.js$$|{r $(PAGE_BUILD)/page.js' -e 'd}' $< >$@

$(BUILD)/src/report/html/html.o: $(PAGE_BUILD)/page.html
$(BUILD)/src/report/html/html.o: private ALL_CFLAGS += -Wa,-I$(PAGE_BUILD)

# A Node from outside Debian does not look where Debian keeps these tools.
.PHONY: lint-page
lint: lint-page
lint-page: export NODE_PATH := /usr/share/nodejs:/usr/lib/nodejs
lint-page:
	$(call say,LINT,$(PAGE))
	$(Q)tsc -p $(PAGE)
	$(Q)eslint --format unix --no-eslintrc -c $(PAGE)/eslintrc.json $(PAGE) scripts/lint-css.js
	$(Q)node scripts/lint-css.js $(PAGE)/page.css
	$(Q)tidy -quiet -errors --drop-empty-elements no $(PAGE)/page.html
