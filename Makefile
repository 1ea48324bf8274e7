# Shortcuts over CMake. `make demo` and `make test` first install what is missing, and say so.
PYTHON := .venv/bin/python
# This one has the NumPy that apt installs.
SYSTEM_PYTHON ?= /usr/bin/python3
DEMO := out/digits
EXAMPLE := examples/digits
CMAKE_FLAGS ?=
EVERYTHING := -DTENSORGLASS_TESTS=ON -DTENSORGLASS_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(PYTHON)
UNIT_TESTS := ctest --preset release --parallel $$(nproc) --output-log build/ctest.log --quiet \
  && tail -n 4 build/ctest.log || { grep -v ' Passed\|Start ' build/ctest.log; exit 1; }

.PHONY: build demo board-demo quick test lint format configure venv

build: configure
	cmake --build --preset release --target tensorglass_cli

configure:
	@scripts/install-packages build
	cmake --preset release $(CMAKE_FLAGS)

venv:
	@scripts/install-packages build test
	@scripts/make-venv

demo: build
	@scripts/install-packages demo
	build/tensorglass compile $(EXAMPLE)/model.onnx --target ethos-u55-128 \
	  --calib $(EXAMPLE)/calibration.npy -o $(DEMO)
	build/tensorglass run $(EXAMPLE)/model.onnx --input $(EXAMPLE)/test_images.npy -o $(DEMO)/float.npz
	build/tensorglass run $(DEMO)/model.tgx --input $(EXAMPLE)/test_images.npy -o $(DEMO)/npu.npz
	@python3 $(EXAMPLE)/report.py $(DEMO)

# The example as firmware with no interpreter, on QEMU's Cortex-M55 beside each simulated NPU.
board-demo: build
	@scripts/install-packages board
	cmake --build --preset release --target libtensorglass.so
	for npu in ethos-u55-128 ethos-u85-256; do \
	  build/tensorglass compile $(EXAMPLE)/model.onnx --target $$npu --runtime c \
	    --calib $(EXAMPLE)/calibration.npy -o $(DEMO)-$$npu && \
	  $(SYSTEM_PYTHON) firmware/board/board.py $(DEMO)-$$npu || exit 1; \
	done

# Only the C++ unit tests, which need no Python.
quick:
	@scripts/install-packages build unit
	cmake --preset release -DTENSORGLASS_TESTS=ON $(CMAKE_FLAGS)
	cmake --build --preset release --target tensorglass_tests
	@$(UNIT_TESTS)

test: venv
	cmake --preset release $(EVERYTHING) $(CMAKE_FLAGS)
	cmake --build --preset release
	@$(UNIT_TESTS)
	$(PYTHON) -m pytest --quiet --numprocesses auto

lint: venv
	@scripts/install-packages lint
	cmake --preset release $(EVERYTHING) $(CMAKE_FLAGS)
	scripts/lint

format: venv
	@scripts/install-packages lint
	git ls-files -z '*.cpp' '*.cc' '*.hpp' '*.c' '*.h' | xargs -0 clang-format-19 -i
	$(PYTHON) -m ruff format
