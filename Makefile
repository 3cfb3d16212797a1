PYTHON ?= python3
VENV ?= .venv
EXTRAS = test,test-mcp,test-providers,mcp,openai,playground,adk,langchain,livekit,openai-agents,pydantic-ai

# The tests start many kernels, and each would compile afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab quick test lint bench

lab: $(VENV)/.lab
	$(VENV)/bin/jupyter trust notebooks/*.ipynb
	$(VENV)/bin/jupyter lab notebooks/01-tour.ipynb

# tests/quick.py leaves out the slow ones of these, and fails if a framework is imported.
QUICK = cli engine experiments panel programs repeats testing time_travel transcripts views \
	course/test_demos.py released/test_stored.py secrets/test_hiding.py toolsets/test_holders.py

quick: $(VENV)/.test
	$(VENV)/bin/python -m pytest -n 2 --dist loadfile -p tests.quick $(QUICK:%=tests/%) $(ARGS)

# One more than two cores, as a test often waits for a kernel, a server or a browser.
test: $(VENV)/.test
	$(VENV)/bin/python -m pytest -n 3 --dist loadfile $(ARGS)

lint: $(VENV)/.test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/.test
	$(VENV)/bin/python -m benchmarks $(ARGS)

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.lab: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet -e .
	touch $@

# The newest release of everything. `.ci/versions` tests the oldest.
# uv takes seconds where pip takes minutes, but it does not know of an index in pip's settings.
$(VENV)/.test: pyproject.toml .ci/overrides.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet uv
	UV_SYSTEM_CERTS=1 $(VENV)/bin/uv pip install --quiet --python $(VENV) --upgrade \
		--override .ci/overrides.txt -e ".[$(EXTRAS),test-strands,lint]" \
		|| { $(VENV)/bin/python -m pip install --quiet --upgrade -e ".[$(EXTRAS),lint]" \
			&& $(VENV)/bin/python -m pip install --quiet -e ".[test-strands]" \
			&& $(VENV)/bin/python -m pip install --quiet --upgrade -r .ci/overrides.txt; }
	touch $@
