#!/usr/bin/env bash
# Pack Python and the pinned packages for a cluster's executors:
#   ./pack.sh [ARCHIVE.tar.gz]
# spark-submit.sh ships the archive in the default place by itself.
set -euo pipefail
root=$(CDPATH='' cd -- "$(dirname -- "$(readlink -f -- "$0")")" && pwd)
source "$root/conf/environment.sh"
prepare_environment

[ $# -gt 0 ] || set -- "$packed_environment"
exec python -m xmf_spark.distributed.packing "$@"
