# shellcheck shell=bash
# Sourced by steps that need programs other than Go.
ci_cache=${XDG_CACHE_HOME:-$HOME/.cache}/waybill-ci

# need PROGRAM [PACKAGE] puts a program on PATH, from conda-forge if it is not installed.
need() {
  command -v "$1" >/dev/null && return
  local prefix=$ci_cache/$1
  if [[ ! -x $prefix/bin/$1 ]]; then
    command -v micromamba >/dev/null || { echo "Install $1, or micromamba to have it fetched." >&2; return 1; }
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "${2:-$1}"
  fi
  PATH=$PATH:$prefix/bin
}
