# `make parity`: attnd against PyTorch and transformers, in a Python environment of their own.

ATTND_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/attnd
# Named after the package list, so that a changed pin gets a fresh environment.
REFERENCE := $(ATTND_CACHE)/python-$(shell sha256sum tests/parity/requirements.txt | cut -c 1-12)
REFERENCE_PYTHON := $(REFERENCE)/bin/python
# The same PyTorch, with the older packages of legacy.txt in front.
LEGACY := $(REFERENCE)-legacy-$(shell sha256sum tests/parity/legacy.txt | cut -c 1-12)
LEGACY_PYTHON := PYTHONPATH='$(LEGACY)' $(REFERENCE_PYTHON) -W ignore
# LangChain and lm-evaluation-harness.
CLIENTS := $(REFERENCE)-clients-$(shell sha256sum tests/parity/clients.txt | cut -c 1-12)
# For its chat templates alone.
TRL := $(REFERENCE)-trl-$(shell sha256sum tests/parity/templates.txt | cut -c 1-12)

PARITY = ATTND=$(abspath $(BUILD)/attnd) $(REFERENCE_PYTHON) -m pytest -q -p no:cacheprovider \
    tests/parity/test_configs.py tests/parity/test_checkpoints.py tests/parity/test_recipes.py \
    tests/parity/test_attribution.py tests/parity/test_trained.py tests/parity/test_reformer.py \
    tests/parity/test_folders.py tests/parity/test_circuits.py tests/parity/test_config_keys.py tests/parity/test_hub_cache.py \
    tests/parity/test_published_sizes.py tests/parity/test_rerank.py \
    tests/parity/test_weights.py tests/parity/test_neurons.py tests/parity/test_special_tokens.py \
    tests/parity/test_words.py

.PHONY: parity parity-models parity-quick reference-python model-fixtures
.PHONY: training-fixtures trained-fixture circuits-fixtures
.PHONY: parity-openai generation-fixtures attribution-fixtures legacy-python xl-fixtures
.PHONY: clients-python reformer-fixtures folder-fixtures pytorch-fixtures
.PHONY: parity-chat chat-fixtures words-fixtures

parity: ## Compare with PyTorch, transformers and tokenizers; downloads about 7 GB of models
	@$(MAKE) --no-print-directory --keep-going parity-models parity-tokenizers parity-openai parity-chat

parity-models: reference-python ## The models' part of that: make parity-models [ONLY=gpt2]
	@.ci/setup build recipes && $(SUBMAKE) all
	$(PARITY) $(if $(ONLY),-k '$(ONLY)')

parity-quick: reference-python ## The random configs and three small checkpoints
	@.ci/setup build
	+@$(SUBMAKE) all
	$(PARITY) -m quick

parity-openai: clients-python ## Use OpenAI's clients, LangChain and lm-evaluation-harness on attnd
	@.ci/setup build && $(SUBMAKE) all
	@command -v npm >/dev/null || .ci/setup node
	npm install --prefix tests/parity/node --no-package-lock --ignore-scripts --silent
	ATTND=$(abspath $(BUILD)/attnd) PYTHONPATH='$(CLIENTS)' $(REFERENCE_PYTHON) -m pytest -q \
	    -p no:cacheprovider tests/parity/test_openai.py tests/parity/test_openai_chat.py \
	    tests/parity/test_harness.py

parity-chat: reference-python ## Render trl's chat templates, and SmolLM2's, against transformers
	@.ci/setup build && $(SUBMAKE) all
	@test -e '$(TRL)/ready' || { $(REFERENCE_PYTHON) -m pip install --quiet --no-deps --upgrade \
	    --root-user-action ignore --target '$(TRL)' --requirement tests/parity/templates.txt && \
	    touch '$(TRL)/ready'; }
	ATTND=$(abspath $(BUILD)/attnd) TRL='$(TRL)' $(REFERENCE_PYTHON) -m pytest -q -p no:cacheprovider \
	    tests/parity/test_chat.py $(if $(ONLY),-k '$(ONLY)')

reference-python:
	@tests/parity/environment.sh '$(REFERENCE)' '$(PYTHON)'

legacy-python: reference-python
	@test -e '$(LEGACY)/ready' || { $(REFERENCE_PYTHON) -m pip install --quiet --no-deps --upgrade \
	    --root-user-action ignore --target '$(LEGACY)' --requirement tests/parity/legacy.txt && \
	    touch '$(LEGACY)/ready'; }

clients-python: reference-python
	@test -e '$(CLIENTS)/ready' || { $(REFERENCE_PYTHON) -m pip install --quiet --no-deps --upgrade \
	    --root-user-action ignore --target '$(CLIENTS)' --requirement tests/parity/clients.txt && \
	    touch '$(CLIENTS)/ready'; }

model-fixtures: reference-python ## Rewrite tests/fixtures/models from their seeds [NAMES=bert]
	$(REFERENCE_PYTHON) -m tests.fixtures.models.make $(NAMES)

folder-fixtures: reference-python ## Rewrite tests/fixtures/folders: adapters and pipelines
	$(REFERENCE_PYTHON) -m tests.fixtures.folders.make

chat-fixtures: reference-python ## Rewrite tests/fixtures/chat with Jinja and transformers
	$(REFERENCE_PYTHON) -m tests.fixtures.chat.make

xl-fixtures: legacy-python ## Rewrite Transformer-XL's checkpoints and cases
	$(LEGACY_PYTHON) -m tests.fixtures.models.transfo_xl
	$(REFERENCE_PYTHON) -m tests.fixtures.cases.make_xl

reformer-fixtures: reference-python ## Rewrite Reformer's checkpoints and cases
	$(REFERENCE_PYTHON) -m tests.fixtures.models.reformer
	$(REFERENCE_PYTHON) -m tests.fixtures.cases.make_chunked

pytorch-fixtures: reference-python ## Rewrite tests/fixtures/pytorch with torch.save
	$(REFERENCE_PYTHON) -m tests.fixtures.pytorch.make

generation-fixtures: reference-python ## Rewrite tests/fixtures/generation from those models
	$(REFERENCE_PYTHON) -m tests.fixtures.generation.make
	$(REFERENCE_PYTHON) -m tests.fixtures.generation.sampling
	$(REFERENCE_PYTHON) -m tests.fixtures.generation.groups
	$(REFERENCE_PYTHON) -m tests.fixtures.generation.completions
	node tests/fixtures/generation/boundaries.mjs

training-fixtures: reference-python ## Rewrite tests/fixtures/training with PyTorch
	$(REFERENCE_PYTHON) -m tests.fixtures.training.make

attribution-fixtures: reference-python ## Rewrite tests/fixtures/attribution from those models
	$(REFERENCE_PYTHON) -m tests.fixtures.attribution.make $(NAMES)

circuits-fixtures: reference-python ## Rewrite tests/fixtures/circuits from those models
	$(REFERENCE_PYTHON) -m tests.fixtures.circuits.make $(NAMES)

words-fixtures: reference-python ## Rewrite tests/fixtures/words: words, spans and neurons
	$(REFERENCE_PYTHON) -m tests.fixtures.words.make

trained-fixture: reference-python ## Rewrite PyTorch's answers for tests/fixtures/models/attnd-v1
	@.ci/setup build && $(SUBMAKE) all
	ATTND=$(abspath $(BUILD)/attnd) $(REFERENCE_PYTHON) -m tests.parity.trained
