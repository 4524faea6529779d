# `make test-schema`: /openapi.json against the server, in a Python environment of its own.

SCHEMATHESIS := $(BUILD)/schemathesis
SCHEMA_EXAMPLES ?= 50

.PHONY: test-schema

test-schema: ## Check the server against its /openapi.json with schemathesis [SCHEMA_EXAMPLES=50]
	@.ci/setup build schema
	+@$(SUBMAKE) all $(SCHEMATHESIS)/ready
	ATTND=$(abspath $(BUILD)/attnd) SCHEMA_EXAMPLES=$(SCHEMA_EXAMPLES) \
	    $(SCHEMATHESIS)/bin/python -m pytest -q -s -p no:cacheprovider tests/schema

$(SCHEMATHESIS)/ready: tests/schema/requirements.txt
	$(PYTHON) -m venv --clear $(@D) && $(@D)/bin/pip install --quiet -r $< && touch $@
