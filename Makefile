# One profile and one package at a time: any other mix of features would compile wasmtime again.
CARGO ?= cargo
WASM_TARGET := wasm32-wasip2
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
PBOT := $(TARGET_DIR)/release/pbot
BIOME := npx --yes --cache $(TARGET_DIR)/tools/npm @biomejs/biome@2.6.12
# Recipes that use this begin with a Node 24 on PATH.
WITH_NODE := bin=$$(scripts/node24.sh) && PATH="$$bin:$$PATH" &&
NODE_HOST := host-harness/node
WEB := host-harness/web
PAGE := $(WEB)/dist/app.js

.PHONY: help build run test test-examples test-registry test-model bench reference lint lint-scripts wasm-target
.PHONY: node-package test-hosts lint-node page test-web lint-web test-postgres soak fuzz dist test-install

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

wasm-target:
	@test -d "$$(rustc --print target-libdir --target $(WASM_TARGET))" || rustup target add $(WASM_TARGET)

# Any Node from 20 on builds the page. Without one, only `pbot web` is lost.
page:
	@if command -v npm >/dev/null; then $(MAKE) -s $(PAGE) || echo "The page did not build; the rest goes on." >&2; \
	  else echo "npm is missing, so this build will have no \`pbot web\`." >&2; fi

$(WEB)/node_modules/.package-lock.json: $(WEB)/package-lock.json
	cd $(WEB) && npm ci

$(PAGE): $(WEB)/node_modules/.package-lock.json $(WEB)/package.json $(shell find $(WEB)/src $(WEB)/static)
	cd $(WEB) && npm run --silent build

build: wasm-target page ## Build target/release/pbot and dist/pbot.wasm
	$(CARGO) build --release --locked -p pbot
	@mkdir -p dist
	$(PBOT) precompile --wasm dist/pbot.wasm

%/node_modules/.package-lock.json: %/package-lock.json
	$(WITH_NODE) cd $* && npm ci

node-package: $(PAGE) build $(NODE_HOST)/node_modules/.package-lock.json ## Build the npm package, dist/pbot-VERSION.tgz
	$(WITH_NODE) cd $(NODE_HOST) && node build.ts ../../dist/pbot.wasm && rm -rf lib && npx tsc && \
	  npm pack --silent --pack-destination ../../dist

dist: node-package ## Leave the crate, the npm package, and the component with its WIT in dist/
	CARGO=$(CARGO) scripts/package-crate.sh dist/pbot.wasm dist
	rm -rf dist/wit && cp -R wit dist/wit

run: build ## Watch a team work through a question, on your model or a scripted one
	@sh examples/discuss.sh $(PBOT)

test: build ## Run the tests, which need no network and no key
	$(CARGO) test --release --locked -p pbot-guest
	$(CARGO) test --release --locked -p pbot -- --skip store::postgres::

test-postgres: build ## Test the PostgreSQL store, on servers that the tests start from Debian's package
	$(CARGO) test --release --locked -p pbot --test e2e store::postgres::

test-examples: build ## Test pbot mcp with the official client, and the composition and Python examples
	examples/compose/build.sh
	"$$(scripts/venv.sh examples tests/examples/requirements.txt)/pytest" -q -p no:cacheprovider tests/examples

test-registry: build ## Test with a real MCP server from npm, and build the Python environment
	$(CARGO) test --release --locked -p pbot --features registry-tests registry

test-model: build ## Hold a discussion on a small real model, served by llama.cpp
	python3 tests/real-model/discuss.py $(PBOT)

test-hosts: node-package tests/hosts/node_modules/.package-lock.json ## Test the npm package, alone and in dsh and pi
	$(WITH_NODE) node --test --test-concurrency=2 --test-timeout=600000 'tests/hosts/*.test.ts'

test-web: node-package tests/hosts/node_modules/.package-lock.json tests/web/node_modules/.package-lock.json ## Test the page in Chromium, alone and in dsh
	$(WITH_NODE) node --test --test-concurrency=2 --test-timeout=600000 'tests/web/*.test.ts'

test-install: dist ## Install from git, the crate and the npm package outside the checkout, and run each
	$(WITH_NODE) node --test --test-timeout=1800000 'tests/install/*.test.ts'

soak: RUNS = 100000
soak: KILLS = 200
soak: build ## Simulate RUNS=100000 random lives of the engine, then kill the real program KILLS=200 times
	PBOT_RUNS=$(RUNS) $(CARGO) test --release --locked -p pbot-guest sim::run -- --nocapture
	PBOT_KILLS=$(KILLS) $(CARGO) test --release --locked -p pbot --test e2e faults::kills -- --nocapture

fuzz: RUNS = 20000
fuzz: ## Give the engine RUNS=20000 rounds of mangled input
	PBOT_RUNS=$(RUNS) $(CARGO) test --release --locked -p pbot-guest sim::fuzz -- --nocapture

bench: build ## Measure pbot beside other frameworks; SUITE=team runs one suite, REPEATS=9 more runs
	@python3 tests/bench/run.py $(SUITE) $(if $(REPEATS),--repeats $(REPEATS))

reference: ## Rewrite docs/commands.md from the catalog
	PBOT_WRITE_REFERENCE=1 $(CARGO) test --release --locked -p pbot-guest reference

lint: wasm-target lint-scripts lint-node lint-web ## Check formatting and run the linters
	$(CARGO) fmt --all --check
	$(CARGO) clippy --release --locked -p pbot-guest --all-targets -- -D warnings
	$(CARGO) clippy --release --locked -p pbot-guest --target $(WASM_TARGET) -- -D warnings
	$(CARGO) clippy --release --locked -p pbot --all-targets --all-features -- -D warnings
	$(CARGO) fmt --all --check --manifest-path examples/compose/Cargo.toml
	$(CARGO) clippy --release --locked --manifest-path examples/compose/Cargo.toml --target $(WASM_TARGET) \
	  --target-dir $(TARGET_DIR)/compose -- -D warnings
	$(CARGO) fmt --check --manifest-path tests/bench/peers/rig/Cargo.toml
	$(CARGO) clippy --release --locked --manifest-path tests/bench/peers/rig/Cargo.toml \
	  --target-dir $(TARGET_DIR)/tools/rig-team -- -D warnings
	shellcheck .ci/run $$(git ls-files '*.sh')

lint-scripts:
	bin=$$(scripts/venv.sh lint scripts/lint-requirements.txt) && files=$$(git ls-files '*.py') && \
	  "$$bin/ruff" check $$files && "$$bin/ruff" format --check $$files && \
	  "$$bin/mypy" --strict --cache-dir $(TARGET_DIR)/tools/mypy-cache --exclude peers/ tests/bench tests/real-model/discuss.py \
	    examples/python
	$(BIOME) check --error-on-warnings --indent-style=space --line-width=120 $$(git ls-files 'tests/bench/*.mjs')

# Building the package type-checks its source.
lint-node: node-package
	$(WITH_NODE) $(BIOME) check --error-on-warnings --indent-style=space --line-width=120 \
	  $$(git ls-files '$(NODE_HOST)/*.ts' '$(NODE_HOST)/panel/*.js' 'tests/hosts/*.ts' tests/install 'tests/conformance/*.json')

lint-web: $(WEB)/node_modules/.package-lock.json
	cd $(WEB) && npx tsc
	$(BIOME) check --error-on-warnings --indent-style=space --line-width=120 \
	  $$(git ls-files '$(WEB)/src' 'tests/web/*.ts')
