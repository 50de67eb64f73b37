# Sourced by spark-submit.sh, pack.sh and check.sh, with $root set to the checkout.
# `prepare_environment [EXTRA]` checks Java, brings .venv up to date and activates it.

packed_environment="$root/dist/xmf-environment.tar.gz"

fail() {
  printf 'Error: %s\n' "$1" >&2
  shift
  [ $# -eq 0 ] || printf '  %s\n' "$@" >&2
  exit 1
}

require_java() {
  local java="${JAVA_HOME:+$JAVA_HOME/bin/}java" version problem
  version=$("$java" -version 2>&1 | sed -n 's/.* version "\(1\.\)\{0,1\}\([0-9]*\).*/\2/p') || true
  if [ -z "$version" ]; then
    problem="there is no Java ${JAVA_HOME:+at JAVA_HOME ($JAVA_HOME), which comes before any }on PATH"
  elif [ "$version" -lt 17 ]; then
    problem="$(command -v "$java") is Java $version"
  else
    return 0
  fi
  fail "Spark needs Java 17 or newer, but $problem. To install it:" \
    "Debian, Ubuntu:  sudo apt install default-jre-headless" \
    "Fedora, RHEL:    sudo dnf install java-21-openjdk-headless" \
    "macOS:           brew install --cask temurin@21" \
    "If you have it already, set JAVA_HOME to its directory."
}

# Print the base interpreter of a Python that is new enough. It outlives a rebuild of .venv.
resolve_python() {
  "$1" -c 'import sys; sys.version_info >= (3, 14) or sys.exit(1); print(sys._base_executable)' \
    2>/dev/null
}

find_python() {
  local python
  for python in ${PYTHON:+"$PYTHON"} "python$(cat "$root/.python-version")" python3 python3.15; do
    # In the checkout, pyenv's shims fail unless pyenv has the version in .python-version.
    resolve_python "$python" || (cd / && resolve_python "$python") || continue
    return 0
  done
  fail "Python 3.14 or newer is needed, and there is none on PATH. To install it:" \
    "Ubuntu 26.04 on:  sudo apt install python3 python3-venv" \
    "Fedora, RHEL:     sudo dnf install python3.14" \
    "macOS:            brew install python@3.14" \
    "Any system:       uv python install 3.14, or conda create -c conda-forge -n xmf python=3.14" \
    "If you have it already, set PYTHON to its path."
}

# OpenCC has wheels for the preferred Python only.
require_compiler() {
  local version
  version=$("$1" -c 'import sysconfig; print(sysconfig.get_python_version())')
  [ "$version" = "$(cat "$root/.python-version")" ] || command -v "${CXX:-c++}" >/dev/null ||
    fail "On Python $version, pip builds OpenCC, and there is no C++ compiler. To install one:" \
      "Debian, Ubuntu:  sudo apt install g++ make python3-dev" \
      "Fedora, RHEL:    sudo dnf install gcc-c++ make python3-devel" \
      "macOS:           xcode-select --install"
}

# What .venv is made from. Its path counts too: a virtual environment cannot be moved.
recipe() {
  printf '%s\n' "$root"
  cat "$root/constraints.txt" "$root/pyproject.toml" | cksum
}

# A stamp is written last, so an interrupted installation is taken up again by the next run.
is_installed() {
  [ -x "$venv/bin/python" ] && [ "$(cat "$venv/installed-$1" 2>/dev/null)" = "$(recipe)" ]
}

# Record the storage drivers that the user added, so that they survive a rebuild and match fsspec.
record_storage_extras() {
  compgen -G "$venv/lib/python*/site-packages/s3fs" >/dev/null && touch "$venv/extra-s3"
  compgen -G "$venv/lib/python*/site-packages/gcsfs" >/dev/null && touch "$venv/extra-gcs"
  return 0
}

install_gensim() {
  "$venv/bin/python" -c 'import gensim.models' 2>/dev/null ||
    "$venv/bin/python" -m xmf_spark.install_gensim >&2
}

install() {
  local python="$1" extra="$2"
  echo "Installing the pinned packages in $venv. The first time, this takes a few minutes." >&2
  # Python takes the lock, since macOS has no flock command. It lasts until this shell closes
  # descriptor 9, however it ends. Running installers inherit it.
  mkdir -p "$venv"
  exec 9>>"$venv/lock"
  "$python" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
  is_installed "${extra:-jobs}" && return 0

  record_storage_extras
  local extras="$extra" name
  for name in s3 gcs; do
    [ ! -e "$venv/extra-$name" ] || extras="${extras:+$extras,}$name"
  done
  # Rebuild if the first installation never finished, the checkout has moved, or its Python is
  # missing or too old.
  if [ -e "$venv/unfinished" ] || ! grep -qsF "$venv" "$venv/bin/activate" ||
    ! resolve_python "$venv/bin/python" >/dev/null; then
    require_compiler "$python"
    touch "$venv/unfinished"
    rm -rf "$venv"/{bin,include,lib,lib64,share} "$venv"/installed-*
    "$python" -m venv "$venv" >&2 ||
      fail "Python could not make $venv. On Debian and Ubuntu: sudo apt install python3-venv"
  fi
  rm -f "$venv"/installed-*
  (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --constraint constraints.txt --editable ".${extras:+[$extras]}" >&2) ||
    fail "pip could not install the packages. Fix the cause above, and run again."
  rm -f "$venv/unfinished" "$venv"/extra-*
  if ! install_gensim; then
    [ -z "$extra" ] || fail "The tests need gensim. Fix the cause above, and run again."
    echo "Continuing without gensim, which only the word2vec and doc2vec encoders need." >&2
  fi
  recipe >"$venv/installed-jobs"
  recipe >"$venv/installed-${extra:-jobs}"
}

prepare_environment() {
  local extra="${1:-}" python
  venv="$root/.venv"
  require_java
  if ! is_installed "${extra:-jobs}"; then
    python=$(find_python)
    install "$python" "$extra"
    exec 9>&-
  fi
  export VIRTUAL_ENV="$venv" PATH="$venv/bin:$PATH"
  # The pinned Spark runs the jobs, but with the settings of any that is installed here.
  if [ -d "${SPARK_HOME:-/nonexistent}/conf" ]; then
    export SPARK_CONF_DIR="${SPARK_CONF_DIR:-$SPARK_HOME/conf}"
  fi
  local packages=("$venv"/lib/python*/site-packages)
  export SPARK_HOME="${packages[0]}/pyspark" PYSPARK_DRIVER_PYTHON="$venv/bin/python"
}
