#!/usr/bin/env bash
# What the release scripts share. They run in the repository's root.
# shellcheck disable=SC2034

# The one setting for where releases are published. The release workflow sets it to its own repository.
REPOSITORY=${REPOSITORY:-https://example.org/kubectl-lifecycle}
DIST=${DIST:-dist}
MANIFESTS=${MANIFESTS:-krew-manifests}
ALL_PLATFORMS="linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64"
VERSION=$(sed -n '/^\[workspace.package\]/,/^$/s/^version = "\(.*\)".*/\1/p' Cargo.toml)
# Stands for a plugin in the name of the archive that has them all.
FAMILY=lifecycle
# Each line is a name, a short description and a description, with tabs between.
DESCRIPTIONS=krew-manifests/plugins.tsv

fail() {
  echo "error: $*" >&2
  exit 1
}

check_platform() {
  [[ " $ALL_PLATFORMS " == *" $1 "* ]] || fail "$1 is not one of: $ALL_PLATFORMS"
}

# Each takes a plugin and a platform.
archive_name() {
  echo "kubectl-$1-v$VERSION-$2.tar.gz"
}

binary_name() {
  if [[ $2 == windows-* ]]; then echo "kubectl-${1//-/_}.exe"; else echo "kubectl-${1//-/_}"; fi
}
