# Sourced at the root of the checkout, after `make .venv/.test`.
# Sets $uv, and $extras to those that the tests need.
export UV_SYSTEM_CERTS=1
uv=$PWD/.venv/bin/uv
extras=$(sed -n 's/^EXTRAS = //p' Makefile)
