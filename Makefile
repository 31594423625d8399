DEMO_PACKAGES := gcc libc6-dev ocl-icd-opencl-dev pocl-opencl-icd
TEST_PACKAGES := $(DEMO_PACKAGES) g++ binutils opencl-clhpp-headers libgtest-dev libxml2-utils graphviz python3-venv
TEST_PACKAGES += gdb libdebuginfod1 default-jdk-headless libjna-java junit4
# A browser and Node.js may come from elsewhere than Debian's packages, so these go by command.
TEST_COMMANDS := chromium=chromium node=nodejs
VENV := target/test-venv

.PHONY: demo test test-aarch64 dist bench

# The sample has two bugs, so the run must end with status 23.
demo:
	@scripts/need $(DEMO_PACKAGES)
	cargo build --release --locked
	cc -g -O2 examples/demo.c -o target/demo -lOpenCL
	@mkdir -p target/demo-vendors && cp /etc/OpenCL/vendors/pocl.icd target/demo-vendors/
	OCL_ICD_VENDORS=target/demo-vendors/ target/release/clsan run -- target/demo; test $$? -eq 23

test:
	@scripts/need $(TEST_PACKAGES) $(TEST_COMMANDS)
	@$(MAKE) --no-print-directory $(VENV)/installed
	cargo test --workspace --locked --no-fail-fast
	CLSAN_RELEASE_LAYER=1 cargo test --workspace --locked --test cases

test-aarch64:
	@scripts/need $(DEMO_PACKAGES) opencl-clhpp-headers g++-aarch64-linux-gnu qemu-user-static
	scripts/aarch64-test

# A wheel and a Debian package, in target/dist.
dist:
	@scripts/need gcc libc6-dev dpkg-dev python3-venv
	packaging/build

$(VENV)/installed: tests/requirements.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

# make bench ARGS='--threads 2 other=/path/to/layer.so'
bench:
	@scripts/need $(DEMO_PACKAGES) python3=python3
	cargo build --release --locked
	bench/compare $(ARGS) "clsan=$$(target/release/clsan layer-path)"
ifndef ARGS
	@scripts/need clpeak python3-opencv
	bench/programs target/release/clsan
	bench/scale target/release/clsan
endif
