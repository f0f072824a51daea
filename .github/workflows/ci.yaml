name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {kubernetes: "1.29", helm: "3"}
          - {kubernetes: "1.34", helm: "4.2"}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      LIFECYCLE_TEST_KUBERNETES: ${{ matrix.kubernetes }}
      LIFECYCLE_TEST_HELM: ${{ matrix.helm }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: .ci/run

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {platform: darwin-amd64, runner: macos-latest, target: x86_64-apple-darwin}
          - {platform: darwin-arm64, runner: macos-latest, target: aarch64-apple-darwin}
          - {platform: windows-amd64, runner: windows-latest, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target ${{ matrix.target }} && rustup default 1.95
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y musl-tools
          echo TARGET_CC=musl-gcc >>"$GITHUB_ENV"
          echo HOST_CC=gcc >>"$GITHUB_ENV"
      - run: scripts/dist ${{ matrix.platform }}
      - name: Try the binaries
        if: matrix.platform != 'darwin-amd64'
        run: scripts/smoke target/${{ matrix.target }}/dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/*.tar.gz
          if-no-files-found: error

  # The one place where containers really run. The smoke test uses the very binaries that are published.
  kind:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: linux-amd64
          path: dist
      - run: mkdir bin && tar -C bin -xzf dist/kubectl-lifecycle-*.tar.gz
      - uses: helm/kind-action@v1
      - run: scripts/smoke bin "$HOME/.kube/config"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: LIFECYCLE_TEST_KUBECONFIG="$HOME/.kube/config" LIFECYCLE_TEST_BUSYBOX=busybox:1.37 make test-kubelet

  release:
    if: github.ref_type == 'tag'
    needs: [test, build, kind]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: |
          source scripts/release.sh
          [[ $GITHUB_REF_NAME == "v$VERSION" ]] || fail "the tag is $GITHUB_REF_NAME, but Cargo.toml says $VERSION"
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: scripts/krew-manifests
      - name: Publish the archives
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* krew-manifests/*.yaml
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.repository.default_branch }}
          path: index
      # krew reads an index from plugins/*.yaml on a repository's default branch.
      - name: Publish the krew index
        working-directory: index
        run: |
          cp ../krew-manifests/*.yaml plugins/
          git add plugins/*.yaml
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit -m "Add $GITHUB_REF_NAME to the krew index"
          git push
