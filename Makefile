CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
DIST ?= $(TARGET)/dist
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
ARCHIVE := tfshim-$(VERSION)-$(shell uname -s | tr A-Z a-z)-$(shell uname -m)

.PHONY: build demo jaeger test test-full lint bench fuzz dist

build:
	$(CARGO) build --locked --release --bin tfshim --bin tfshim-dev

demo jaeger: build
	$(TARGET)/release/tfshim-dev $@

# PARTS picks some of the benchmarks; docs/performance.md names them.
bench: build
	$(TARGET)/release/tfshim-dev bench $(PARTS)

test:
	$(CARGO) test --locked --tests

# One at a time, because each of these keeps two cores busy by itself.
test-full:
	$(CARGO) test --locked --tests -- --ignored --test-threads=1

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets --all-features -- -D warnings
	rustfmt --check --edition 2024 fuzz/parsers.rs
	shellcheck .ci/run
	cd shim/analysis/src/report/html && npx --yes @biomejs/biome@2.2.4 ci --error-on-warnings .
	npx --yes --package typescript@5.9.3 tsc --project shim/analysis/src/report/html

# Needs a nightly compiler and cargo-fuzz. The parsers have no unsafe code, so no sanitizer is used.
FUZZ_SECONDS ?= 30
PARSERS ?= handshake frames grpc msgpack cli_config stderr progress fault_rule journal
fuzz:
	for parser in $(PARSERS); do \
		mkdir -p $(TARGET)/corpus/$$parser && \
		PARSER=$$parser $(CARGO) +nightly fuzz run --dev --sanitizer none --target-dir $(TARGET) parsers $(TARGET)/corpus/$$parser \
			$$([ $$parser = journal ] && echo tests/fixtures/journal-1/runs/*) -- \
			-dict=fuzz/words.dict -max_len=16384 -timeout=10 -max_total_time=$(FUZZ_SECONDS) || exit 1; \
	done

dist:
	$(CARGO) build --locked --release --package tfshim
	mkdir -p "$(DIST)/$(ARCHIVE)"
	cp -R "$(TARGET)/release/tfshim" README.md LICENSE docs "$(DIST)/$(ARCHIVE)"
	strip "$(DIST)/$(ARCHIVE)/tfshim"
	tar -C "$(DIST)" -czf "$(DIST)/$(ARCHIVE).tar.gz" "$(ARCHIVE)"
	rm -r "$(DIST)/$(ARCHIVE)"
	@echo "$(DIST)/$(ARCHIVE).tar.gz"
