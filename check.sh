#!/usr/bin/env bash
# Lint, types, import order and tests, in an environment that is built on first use.
# Arguments go to pytest.
set -euo pipefail
root=$(CDPATH='' cd -- "$(dirname -- "$(readlink -f -- "$0")")" && pwd)
source "$root/conf/environment.sh"
prepare_environment dev
cd "$root"

ruff check
ruff format --check
mypy
lint-imports
pytest "$@"
