# Tests of what docker/ and the Dockerfile ship.

IMAGE ?= localhost/attnd:test
VALIDATORS := $(BUILD)/validators
DEPLOY_PYTEST := $(PYTHON) -m pytest -q -s -p no:cacheprovider

.PHONY: image-test proxy-test manifest-test

image-test: ## Build the image with Docker or buildah and use it: [BASE=image|debootstrap]
	@.ci/setup test
	engine=$$(docker/build.sh '$(IMAGE)' '$(BASE)') && \
	    ENGINE=$$engine IMAGE='$(IMAGE)' $(DEPLOY_PYTEST) tests/deploy/test_image.py

proxy-test: ## Restart and kill replicas under load, behind nginx
	@.ci/setup build test proxy
	@$(SUBMAKE) all
	ATTND=$(abspath $(BUILD)/attnd) $(DEPLOY_PYTEST) tests/deploy/test_proxy.py

manifest-test: $(VALIDATORS)/ready ## Check the compose file and manifests against their schemas
	$(VALIDATORS)/bin/check-jsonschema --builtin-schema vendor.compose-spec docker/compose.yaml
	for version in 1.25 1.37; do \
	    $(VALIDATORS)/bin/kubernetes-validate --strict -k $$version docker/kubernetes/*.yaml \
	        || exit; \
	done

$(VALIDATORS)/ready: docker/validators.txt
	@.ci/setup manifests
	$(PYTHON) -m venv $(VALIDATORS) && $(VALIDATORS)/bin/pip install --quiet -r $< && touch $@
