PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# These frameworks, or some of their clients, pin versions that the others refuse.
APART := .venv-crewai/.ready .venv-strands/.ready .venv-llama-index/.ready

.PHONY: demo chat test test-slow test-lowest lint docs bench chaos matrices eval
.PRECIOUS: .venv-%/.ready

demo: $(READY)
	$(BIN)/portact demo --chart portact-demo.html

# make chat CHAT_FRAMEWORK=langchain
chat: $(READY)
	$(BIN)/python -m examples.chat

test: $(READY)
	$(BIN)/pytest -q -n 2 -m 'not slow'

test-slow: $(READY) $(APART)
	$(BIN)/pytest -q -n 2 -m slow

test-lowest: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-lowest/bin/python --resolution lowest-direct --editable '.[all]' --group dev
	.venv-lowest/bin/pytest -q -n 2 -m 'not slow'

# test-crewai, test-strands and test-llama-index
test-%: .venv-%/.ready
	.venv-$*/bin/pytest -q -n 2 tests/apart/test_$(subst -,_,$*)*.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks

# make chaos ARGS='--requests 1000 --seed 2'
chaos: $(READY)
	$(BIN)/python -m benchmarks.chaos $(ARGS)

matrices: $(READY) $(APART)
	$(BIN)/python -m benchmarks.schema_matrix
	$(BIN)/python -m benchmarks.fault_matrix
	$(BIN)/python -m benchmarks.protocol_matrix

# make eval ARGS='--model mistral/mistral-small-latest'
eval: $(READY)
	$(BIN)/python -m benchmarks.evaluation $(ARGS)

docs: $(READY)
	$(BIN)/mkdocs build --strict --quiet

# pip fetches uv, and uv installs the rest several times faster than pip would.
$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'uv>=0.9'
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[all]' --group dev
	touch $@

.venv-%/.ready: $(READY)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python --editable '.[$*]' --group test --group providers-$*
	touch $@
