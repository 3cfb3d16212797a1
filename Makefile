PYTHON ?= python3
VENV ?= .venv
EXTRAS = test,test-mcp,mcp,openai,playground,adk,langchain,livekit,openai-agents,pydantic-ai

.PHONY: lab test lint bench

lab: $(VENV)/.lab
	$(VENV)/bin/jupyter trust notebooks/*.ipynb
	$(VENV)/bin/jupyter lab notebooks/01-tour.ipynb

test: $(VENV)/.test
	$(VENV)/bin/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/.test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/.test
	$(VENV)/bin/python -m benchmarks $(ARGS)

# The pip that comes with Python 3.11 takes a minute longer to resolve the frameworks.
$(VENV)/bin/python:
	$(PYTHON) -m venv --upgrade-deps $(VENV)

$(VENV)/.lab: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet -e .
	touch $@

$(VENV)/.test: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet -e ".[$(EXTRAS),lint]"
	touch $@
