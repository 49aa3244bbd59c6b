PYTHON ?= python3
IMG ?= controller:latest
SWEEP ?= all
BIN := .venv/bin
KUBECTL ?= $(BIN)/kubewright kubectl

.PHONY: help venv dev test test-slow test-e2e sweep soak bench lint manifests
.PHONY: install deploy undeploy docker-build build-installer

help: ## List the targets.
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 18

venv: .venv/.installed ## Make .venv.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,contrib]'
	@touch $@

dev: venv ## Run a local cluster with the manager and the samples.
	@$(BIN)/kubewright dev

test: venv ## Run the tests against a local control plane.
	$(BIN)/pytest -n 3 --dist loadfile -m "not (sweep or servers or commands or long)"

test-slow: venv ## Test the commands in scratch projects, the kinds against fetched servers, and long scenarios.
	$(BIN)/pytest -n 3 --dist loadfile -m "servers or commands or long"

test-e2e: venv ## Run real pods on a real node. Needs root, or E2E_KUBECONFIG.
	$(BIN)/python -m tests.e2e

sweep: venv ## Try every crash point of every kind; with SWEEP=sample, a few of each.
	$(BIN)/pytest -n 3 -m sweep --sweep=$(SWEEP)

soak: venv ## Churn 1,000 objects under faults for ten minutes.
	$(BIN)/python -m benchmarks.soak

bench: venv ## Measure CPU, memory and latency beside kopf.
	$(BIN)/python -m compileall -q kubewright apis controllers webhooks programs benchmarks  # as an install would
	$(BIN)/python -m benchmarks.run

lint: venv ## Run ruff, mypy and import-linter, and check config/ for drift.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd benchmarks/workload && ../../$(BIN)/mypy --strict --explicit-package-bases --cache-dir=../../.mypy_cache/workload .
	$(BIN)/lint-imports
	$(BIN)/kubewright sync --check

manifests: venv ## Regenerate config/.
	$(BIN)/kubewright sync

install: manifests ## Install the CRDs in the current cluster.
	$(KUBECTL) apply --server-side --force-conflicts -k config/crd

docker-build: ## Build the manager's image as IMG.
	docker build -t $(IMG) .

build-installer: manifests ## Write dist/install.yaml for IMG.
	@mkdir -p dist
	$(KUBECTL) kustomize config/default -o dist/install.yaml
	sed -i.bak 's|image: controller:latest|image: $(IMG)|' dist/install.yaml && rm dist/install.yaml.bak

deploy: build-installer ## Deploy IMG to the current cluster.
	$(KUBECTL) apply --server-side --force-conflicts -f dist/install.yaml

undeploy: venv ## Remove the manager and the CRDs; refuses while objects of them exist.
	$(BIN)/kubewright undeploy
