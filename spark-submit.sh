#!/usr/bin/env bash
# spark-submit, in an environment that is built on first use:
#   ./spark-submit.sh [Spark's options] jobs/train.py [the job's options]
set -euo pipefail
root=$(CDPATH='' cd -- "$(dirname -- "$(readlink -f -- "$0")")" && pwd)
source "$root/conf/environment.sh"

if [ $# -eq 0 ]; then
  echo "Usage: $0 [Spark's options] jobs/JOB.py [the job's options]" >&2
  echo "Try:   $0 jobs/train.py --domain movie" >&2
  exit 2
fi

arguments=()
verbose=false
for argument in "$@"; do
  case "$argument" in
    --verbose) verbose=true ;;
    jobs/*.py)
      # From another folder, jobs/ still means the checkout's.
      [ -e "$argument" ] || argument="$root/$argument"
      if [ ! -e "$argument" ]; then
        echo "Error: there is no job $argument. The jobs are:" $(cd "$root" && echo jobs/*.py) >&2
        exit 2
      fi
      ;;
  esac
  arguments+=("$argument")
done

prepare_environment
export XMF_SUBMIT="$0"
# On a cluster the job adds this to --archives, unless the executors were given a Python.
if [ -f "$packed_environment" ] && [ -z "${PYSPARK_PYTHON:-}" ]; then
  export XMF_ENVIRONMENT="${XMF_ENVIRONMENT-$packed_environment}"
fi

if ! $verbose; then
  export LOG4J_CONFIGURATION_FILE="$root/xmf_spark/distributed/log4j2.properties"
  # Java prints this line whenever Spark starts, and has no switch against it.
  exec 2> >(grep --line-buffered -v '^WARNING: Using incubator modules' >&2)
fi
exec python -I "$root/xmf_spark/distributed/submission.py" "${arguments[@]}"
