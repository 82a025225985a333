PYTHON ?= python3
PORT ?= 8765
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run test lint bench speed service formulas splits survey gpu gpu-bundles

run: .venv/model.installed
	@sh scripts/run.sh $(BIN)/snugmap $(PORT)

test: .venv/test.installed
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 -m "not model" $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m pytest -m model)

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/model.installed
	$(BIN)/python benchmarks/derive.py $(ARGS)

speed: .venv/test.installed
	$(BIN)/python benchmarks/kernels.py export build/kernels
	$(BIN)/python benchmarks/kernels.py compare build/kernels cpu
	$(BIN)/python benchmarks/kernels.py tuner build/kernels cpu
	$(BIN)/python benchmarks/kernels.py instructions build/kernels
	$(BIN)/python benchmarks/cases.py

service: .venv/test.installed
	PYTHONPATH=tests $(BIN)/python benchmarks/service.py $(ARGS)

formulas: .venv/test.installed
	PYTHONPATH=tests $(BIN)/python benchmarks/formulas.py $(ARGS)

splits: .venv/test.installed
	PYTHONPATH=tests $(BIN)/python benchmarks/splits.py $(ARGS)

survey: .venv/test.installed
	PYTHONPATH=tests $(BIN)/python benchmarks/survey.py $(SPECS) $(ARGS)

gpu: .venv/cuda.installed gpu-bundles
	$(BIN)/python -c "from snugmap.run.devices import Gpu; print(Gpu().name)"
	$(BIN)/python -m pytest -m gpu tests/gpu/test_on_gpu.py tests/gpu/test_kernels_on_gpu.py
	$(BIN)/python benchmarks/formulas_on_gpu.py build/formulas
	$(BIN)/python benchmarks/kernels.py compare build/kernels gpu
	$(BIN)/python benchmarks/kernels.py tuner build/kernels gpu

gpu-bundles: .venv/test.installed
	PYTHONPATH=tests $(BIN)/python -m gpu.export build/gpu
	PYTHONPATH=tests $(BIN)/python -m gpu.export_kernels build/formulas
	$(BIN)/python benchmarks/kernels.py export build/kernels

$(BIN)/python:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'Python 3.11 or later is needed: set PYTHON')"
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[model,$*]"
	@touch $@
