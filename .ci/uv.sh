# Sourced at the root of the checkout. Sets $uv, and $extras to those that the tests need.
export UV_SYSTEM_CERTS=1
uv=$PWD/.venv/bin/uv
extras=$(sed -n 's/^EXTRAS = //p' Makefile)
[ -x "$uv" ] || .venv/bin/python -m pip install --quiet uv
