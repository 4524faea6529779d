# `make` builds build/attnd. `make help` lists the rest.

PREFIX ?= /usr/local
BUILD ?= build
# The sanitized and fuzzed builds bring flags of their own, and so keep their asserts.
CFLAGS ?= -O2 -g -DNDEBUG
PKG_CONFIG ?= pkg-config
# The distribution's interpreter, which sees the packages that .ci/setup installs.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)

CORE_LIBRARIES := jansson openblas libutf8proc oniguruma libxxhash zlib
SERVER_LIBRARIES := libmicrohttpd libcurl libcrypto
OLDEST_MICROHTTPD := 0.9.74
# Looked up at first use, which comes after `make run` has installed them.
LIBRARY_FLAGS = $(eval LIBRARY_FLAGS := $(patsubst -I%,-isystem %,$(shell \
    $(PKG_CONFIG) --cflags $(CORE_LIBRARIES) $(SERVER_LIBRARIES))))$(LIBRARY_FLAGS)
# libcsv has no file for pkg-config.
LIBS = $(shell $(PKG_CONFIG) --libs $(CORE_LIBRARIES) $(SERVER_LIBRARIES)) -lcsv -lm -pthread

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wno-format-nonliteral -Wvla \
    -Wstrict-prototypes -Wmissing-prototypes -Wundef -Wno-missing-field-initializers
# Contraction is off so that the compiler cannot make two paths round differently.
LANGUAGE = -std=c11 -D_GNU_SOURCE -ffp-contract=off -pthread -I. $(LIBRARY_FLAGS)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(CFLAGS) $(LDFLAGS)

sources = $(sort $(shell find $(1) -name '*.c'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
CORE_OBJECTS := $(call objects,$(call sources,core))
API_OBJECTS := $(call objects,$(call sources,api))
SERVER_OBJECTS := $(call objects,$(filter-out server/main.c,$(call sources,server)))
ARCHIVES := $(BUILD)/libattnd-server.a $(BUILD)/libattnd-api.a $(BUILD)/libattnd.a

# Builds in parallel whether or not the user said -j.
SUBMAKE = $(MAKE) --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: all run install uninstall clean help libraries
.DELETE_ON_ERROR:

all: $(BUILD)/attnd ## Build the program; installs nothing

run: ## Install missing packages, build and serve: make run [MODEL=id] [PORT=8080]
	@.ci/setup build
	+@$(SUBMAKE) all
	@exec $(BUILD)/attnd $(if $(MODEL),--model '$(MODEL)') $(if $(PORT),--port '$(PORT)')

install: all ## Copy the program and its licence to $(DESTDIR)$(PREFIX)
	install -D -m 755 $(BUILD)/attnd '$(DESTDIR)$(PREFIX)/bin/attnd'
	install -D -m 644 LICENSE '$(DESTDIR)$(PREFIX)/share/doc/attnd/LICENSE'

uninstall: ## Remove them from there
	rm -f '$(DESTDIR)$(PREFIX)/bin/attnd' '$(DESTDIR)$(PREFIX)/share/doc/attnd/LICENSE'

clean: ## Remove everything that was built
	rm -rf $(BUILD)

described = sed -n 's/^\([a-z0-9-]*\):.* \#\# \(.*\)/  \1\t\2/p' $(1) | expand -t 23
RULES = $(sort $(filter %/rules.mk,$(MAKEFILE_LIST)))
help:
	@echo "To use attnd:" && $(call described,Makefile)
	@echo "To work on it:" && $(call described,$(RULES)) | grep -v 'fixtures* ' | LC_ALL=C sort
	@echo "To renew what the tests expect:" && $(call described,$(RULES)) | grep 'fixtures* '

libraries:
	@$(PKG_CONFIG) --exists $(CORE_LIBRARIES) $(SERVER_LIBRARIES) && \
	    $(CC) $(CPPFLAGS) -E -include csv.h -x c /dev/null >/dev/null 2>&1 || .ci/setup --check build
	@$(PKG_CONFIG) --atleast-version=$(OLDEST_MICROHTTPD) libmicrohttpd || { echo \
	    "attnd needs libmicrohttpd $(OLDEST_MICROHTTPD) or later, and this system has" \
	    "$$($(PKG_CONFIG) --modversion libmicrohttpd)." >&2; exit 1; }

$(BUILD)/attnd: $(BUILD)/obj/server/main.o $(ARCHIVES)
	@echo "LD $@"
	@$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/libattnd.a: $(CORE_OBJECTS)
$(BUILD)/libattnd-api.a: $(API_OBJECTS)
$(BUILD)/libattnd-server.a: $(SERVER_OBJECTS)
$(ARCHIVES):
	@mkdir -p $(@D) && rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/obj/%.o: %.c | libraries
	@echo "CC $<"
	@mkdir -p $(@D) && $(COMPILE) -MMD -MP -c $< -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
-include $(wildcard server/rules.mk tests/rules.mk tests/*/rules.mk docker/rules.mk)
