#!/bin/sh
# Installs every kubectl-lifecycle plugin from a release. It needs no root.
#
#   install.sh [--version VERSION] [--dir DIRECTORY] [--repository URL]
set -eu

# A release's copy of this script has that release's repository here.
repository=https://example.org/kubectl-lifecycle
version=latest
directory=${HOME:-.}/.local/bin

fail() {
  echo "error: $*" >&2
  exit 1
}

platform() {
  case $(uname -s) in
    Linux) os=linux ;;
    Darwin) os=darwin ;;
    MINGW* | MSYS* | CYGWIN*) os=windows ;;
    *) fail "there is no release for $(uname -s)" ;;
  esac
  case $(uname -m) in
    x86_64 | amd64) echo "$os-amd64" ;;
    aarch64 | arm64) echo "$os-arm64" ;;
    *) fail "there is no release for $(uname -m)" ;;
  esac
}

fetch() {
  curl --fail --silent --show-error --location --retry 3 --output "$scratch/$1" "$release/$1" || fail "cannot fetch $release/$1"
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1
}

# Nothing runs until the last line has arrived, so a download that breaks off does nothing.
main() {
  while [ $# -gt 0 ]; do
    [ -n "${2:-}" ] || fail "usage: install.sh [--version VERSION] [--dir DIRECTORY] [--repository URL]"
    case $1 in
      --version) version=${2#v} ;;
      --dir) directory=$2 ;;
      --repository) repository=${2%/} ;;
      *) fail "$1 is not one of --version, --dir and --repository" ;;
    esac
    shift 2
  done
  release=$repository/releases/download/v$version
  [ "$version" != latest ] || release=$repository/releases/latest/download
  platform=$(platform)

  # On the same file system, so that each plugin is replaced in one step.
  { mkdir -p "$directory" && scratch=$(mktemp -d "$directory/.install.XXXXXX"); } || fail "cannot write in $directory; name another with --dir"
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 1' HUP INT TERM

  fetch checksums.txt
  entry=$(grep -E "^[0-9a-f]{64}  kubectl-lifecycle-v[0-9A-Za-z.+-]+-$platform\.tar\.gz\$" "$scratch/checksums.txt") ||
    fail "$release/checksums.txt lists no archive for $platform"
  archive=${entry##* }
  fetch "$archive"
  [ "$(sha256 "$scratch/$archive")" = "${entry%% *}" ] || fail "$archive does not have its checksum; nothing was installed"

  mkdir "$scratch/plugins"
  tar -xzf - -C "$scratch/plugins" <"$scratch/$archive" || fail "cannot unpack $archive; nothing was installed"
  mv -f "$scratch"/plugins/kubectl-* "$directory"
  echo "Installed ${archive%.tar.gz} in $directory"
  case :$PATH: in
    *:"${directory%/}":*) ;;
    *) echo "warning: kubectl will not find the plugins until $directory is on PATH" >&2 ;;
  esac
}

main "$@"
