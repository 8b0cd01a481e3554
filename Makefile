CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
DIST ?= $(TARGET)/dist
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

.PHONY: build demo jaeger manual test test-full test-release lint check-targets bench fuzz dist

build:
	$(CARGO) build --locked --release --bin tfshim --bin tfshim-dev

# Unoptimised, which builds much sooner and shares its files with the tests.
demo jaeger:
	$(CARGO) build --locked --bin tfshim --bin tfshim-dev
	$(TARGET)/debug/tfshim-dev $@

# PARTS picks some of the benchmarks; docs/reference/performance.md names them.
bench: build
	$(TARGET)/release/tfshim-dev bench $(PARTS)

# More threads than two cores have, because many of these wait for a process.
test:
	$(CARGO) test --locked --tests -- --test-threads=4

# These run one at a time, because each keeps two cores busy by itself or needs one to be free.
ALONE := distribution:: stuck:: limits:: time:: aws addresses:: findings::thirty faults::a_start_delay export::the_ \
	signals::a_hundred page::an_empty offline::git_bisect relay::
test-full:
	$(CARGO) test --locked --tests -- --ignored --test-threads=3 --skip before_a_release $(ALONE:%=--skip %)
	$(CARGO) test --locked --tests -- --ignored --test-threads=1 --skip before_a_release $(ALONE)

test-release:
	$(CARGO) test --locked --tests -- --ignored --test-threads=1 before_a_release

# Writes the lists of commands and findings in docs/reference.
manual:
	WRITE_MANUAL=1 $(CARGO) test --locked --tests -- manual::the_reference

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets --all-features -- -D warnings
	rustfmt --check --edition 2024 fuzz/parsers.rs
	shellcheck .ci/run .github/action/*.sh
	cd tests/providers && test -z "$$(gofmt -l .)" && go vet ./...
	go run github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
	cd shim/analysis/src/report/html && npx --yes @biomejs/biome@2.2.4 ci --error-on-warnings .
	npx --yes --package typescript@5.9.3 tsc --project shim/analysis/src/report/html
	$(MAKE) check-targets

# Needs a nightly compiler and cargo-fuzz. The parsers have no unsafe code, so no sanitizer is used.
FUZZ_SECONDS ?= 30
PARSERS ?= handshake frames grpc msgpack cli_config stderr progress cli_log fault_rule journal
fuzz:
	for parser in $(PARSERS); do \
		mkdir -p $(TARGET)/corpus/$$parser && \
		PARSER=$$parser $(CARGO) +nightly fuzz run --dev --sanitizer none --target-dir $(TARGET) parsers $(TARGET)/corpus/$$parser \
			$$([ $$parser = journal ] && echo tests/fixtures/journal-1/runs/*) -- \
			-dict=fuzz/words.dict -max_len=16384 -timeout=10 -max_total_time=$(FUZZ_SECONDS) || exit 1; \
	done

# zig compiles and links the C parts for other platforms.
ZIG_VERSION := 0.15.2
PROGRAMS := $(or $(TEST_PROGRAMS_DIR),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tfshim-test-programs)
ZIG_BIN := $(PROGRAMS)/zig-$(ZIG_VERSION)/bin
CARGO_WITH_ZIG := PATH="$(ZIG_BIN):$$PATH" cargo-zigbuild

$(ZIG_BIN)/cargo-zigbuild:
	python3 -m venv "$(dir $(ZIG_BIN))"
	"$(ZIG_BIN)/pip" install --quiet ziglang==$(ZIG_VERSION) cargo-zigbuild==0.24.1

OTHER_TARGETS := aarch64-apple-darwin aarch64-unknown-linux-gnu
check-targets: $(ZIG_BIN)/cargo-zigbuild
	rustup target add $(OTHER_TARGETS)
	$(CARGO_WITH_ZIG) check --locked $(OTHER_TARGETS:%=--target %)

# One archive for each processor. The binary is static, so it runs on any Linux.
PROCESSORS ?= x86_64 aarch64
PROFILE ?= release
dist: $(PROCESSORS:%=dist-%)

dist-%: ARCHIVE = tfshim-$(VERSION)-linux-$*
dist-%: $(ZIG_BIN)/cargo-zigbuild
	rustup target add $*-unknown-linux-musl
	$(CARGO_WITH_ZIG) zigbuild --locked --package tfshim --target $*-unknown-linux-musl \
		--profile $(PROFILE) --config profile.release.strip=true
	mkdir -p "$(DIST)/$(ARCHIVE)"
	cp -R "$(TARGET)/$*-unknown-linux-musl/$(PROFILE:dev=debug)/tfshim" README.md CHANGELOG.md LICENSE docs "$(DIST)/$(ARCHIVE)"
	tar -C "$(DIST)" -czf "$(DIST)/$(ARCHIVE).tar.gz" "$(ARCHIVE)"
	rm -r "$(DIST)/$(ARCHIVE)"
	@echo "$(DIST)/$(ARCHIVE).tar.gz"
