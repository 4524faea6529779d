# Compiles the viewer and the model `dates` into the program, and tests the server under the sanitizers.

WEB ?= server/web
in_web = $(sort $(shell find $(WEB) \( -name node_modules -o -name '.*' -o -name '*.config.js' \) \
    -prune -o \( $(1) \) -print 2>/dev/null))
WEB_FILES := $(call in_web,-name '*.html' -o -name '*.js' -o -name '*.css' -o -name '*.svg')

# A folder's time changes when a file or a folder leaves it.
$(BUILD)/generated/assets.c: server/embed.sh $(WEB_FILES) $(call in_web,-type d) $(dir $(WEB))
	@echo "EMBED $(WEB)"
	@mkdir -p $(@D) && sh server/embed.sh viewer $(WEB) $(WEB_FILES) >$@

DATES_FILES := config.json model.safetensors tokenizer.json

$(BUILD)/generated/dates.c: server/embed.sh $(DATES_FILES:%=server/dates/%)
	@echo "EMBED server/dates"
	@mkdir -p $(@D) && sh server/embed.sh model server/dates ASSET_DATES >$@

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c server/assets.h core/families/folder.h | libraries
	@$(COMPILE) -c $< -o $@

$(BUILD)/libattnd-server.a: $(BUILD)/generated/assets.o $(BUILD)/generated/dates.o

.PHONY: test-http-sanitized test-http-threads

test-http-sanitized: ## Run the HTTP tests on a server built with ASan and UBSan
	@.ci/setup build test
	+@$(SUBMAKE) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' test-http

test-http-threads: ## Run the HTTP tests on a server built with ThreadSanitizer
	@.ci/setup build test
	+@$(SUBMAKE) BUILD=$(BUILD)/threads CFLAGS='-O1 -g1 -fsanitize=thread' test-http
