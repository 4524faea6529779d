# `make parity`: attnd against PyTorch and transformers, in a Python environment of their own.

ATTND_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/attnd
# Named after the package list, so that a changed pin gets a fresh environment.
REFERENCE := $(ATTND_CACHE)/python-$(shell sha256sum tests/parity/requirements.txt | cut -c 1-12)
REFERENCE_PYTHON := $(REFERENCE)/bin/python

.PHONY: reference-python model-fixtures

reference-python:
	@tests/parity/environment.sh '$(REFERENCE)' '$(PYTHON)'

model-fixtures: reference-python ## Rewrite tests/fixtures/models from their seeds
	$(REFERENCE_PYTHON) -m tests.fixtures.models.make
