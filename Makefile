# One profile and one package at a time: any other mix of features would compile wasmtime again.
CARGO ?= cargo
WASM_TARGET := wasm32-wasip2
PBOT := $(or $(CARGO_TARGET_DIR),target)/release/pbot

.PHONY: help build run test test-registry lint wasm-target

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

wasm-target:
	@test -d "$$(rustc --print target-libdir --target $(WASM_TARGET))" || rustup target add $(WASM_TARGET)

build: wasm-target ## Build target/release/pbot and dist/pbot.wasm
	$(CARGO) build --release --locked -p pbot
	@mkdir -p dist
	$(PBOT) precompile --wasm dist/pbot.wasm

run: build ## Watch a team work through a question, on your model or a scripted one
	@sh examples/discuss.sh $(PBOT)

test: build ## Run the tests, which need no network and no key
	$(CARGO) test --release --locked -p pbot-guest
	$(CARGO) test --release --locked -p pbot

test-registry: build ## Test with a real MCP server from npm, and build the Python environment
	$(CARGO) test --release --locked -p pbot --features registry-tests registry

lint: wasm-target ## Check formatting and run the linters
	$(CARGO) fmt --all --check
	$(CARGO) clippy --release --locked -p pbot-guest --all-targets -- -D warnings
	$(CARGO) clippy --release --locked -p pbot-guest --target $(WASM_TARGET) -- -D warnings
	$(CARGO) clippy --release --locked -p pbot --all-targets --all-features -- -D warnings
	shellcheck .ci/run $$(git ls-files '*.sh')
