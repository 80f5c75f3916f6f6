# Publishes a tag such as v0.2.0: the image for amd64 and arm64, the chart, the binaries and the SDK.
#
# It needs the variables REGISTRY (a host) and REGISTRY_PATH (in lower case), and the secrets REGISTRY_USER,
# REGISTRY_PASSWORD and CARGO_REGISTRY_TOKEN.
#
# Any job may be run again, provided that the registry lets a tag be pushed twice.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

concurrency: release-${{ github.ref }}

defaults:
  run:
    # Naming the shell turns on pipefail.
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}
  IMAGE: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/offramp
  CHARTS: oci://${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/charts

jobs:
  check:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - id: version
        name: Check that the tag, the crates and the chart have one version
        run: |
          version="${GITHUB_REF_NAME#v}"
          grep -qxF "version = \"$version\"" Cargo.toml
          grep -qxF "version: $version" deploy/chart/Chart.yaml
          grep -qxF "appVersion: $version" deploy/chart/Chart.yaml
          echo "version=$version" >> "$GITHUB_OUTPUT"

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      # A second build could differ from the first, and would change checksums that users already have.
      - name: Build the image, unless an earlier run pushed it from this commit
        run: |
          image="$IMAGE:$VERSION-$ARCH"
          label=org.opencontainers.image.revision
          revision() { docker inspect --format "{{index .Config.Labels \"$label\"}}" "$image"; }
          if ! docker pull "$image" || [ "$(revision)" != "$GITHUB_SHA" ]; then
            docker build --file deploy/Dockerfile --label "$label=$GITHUB_SHA" --tag "$image" .
          fi
          docker run --rm "$image" --version
      - name: Take the binary from the image
        run: |
          container="$(docker create "$IMAGE:$VERSION-$ARCH")"
          files="$(docker export "$container" | tar -t)"
          if grep '^plugins/' <<< "$files"; then
            echo "::error::The image has a /plugins folder, though the binary carries its plugins."
            exit 1
          fi
          mkdir dist
          docker cp "$container:/offramp" dist/offramp
          ln -s offramp dist/kubectl-offramp
          cp LICENSE dist/
      - name: Check that it needs no glibc newer than RHEL 9's
        run: |
          limit=GLIBC_2.34
          highest="$(readelf --version-info --wide dist/offramp | grep -oE 'GLIBC_[0-9.]+' | sort -V | tail -n 1)"
          if ! printf '%s\n' "$highest" "$limit" | sort -V --check=quiet; then
            readelf --dyn-syms --wide dist/offramp | grep -F "@$highest" || true
            echo "::error::The binary needs $highest, and the limit is $limit."
            exit 1
          fi
      - name: Start it on Debian 12 and on a system compatible with RHEL 9
        run: |
          echo '{module: "bundled:wait", selector: {matchLabels: {app: web}}}' > policy.yaml
          for system in debian:12-slim almalinux:9; do
            offramp=(docker run --rm --interactive --network none --volume "$PWD/dist:/dist:ro" "$system" /dist/offramp)
            "${offramp[@]}" --version
            # This compiles and runs a plugin, which only the binary itself can have brought.
            "${offramp[@]}" check - < policy.yaml
          done
      - name: Make the archive, with the same bytes in every run
        run: |
          tar --sort=name --mtime="@$(git log -1 --format=%ct)" --owner=0 --group=0 --numeric-owner \
            -c -C dist LICENSE kubectl-offramp offramp | gzip -n > "offramp-$VERSION-linux-$ARCH.tar.gz"
      - run: docker push "$IMAGE:$VERSION-$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: binaries-${{ matrix.arch }}
          path: offramp-*.tar.gz
          if-no-files-found: error
          overwrite: true

  publish:
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: binaries-*
          path: assets
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Join the two images under one tag
        run: docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - uses: azure/setup-helm@v4
      - name: Publish the chart, with that image as its default
        run: |
          sed -i "s|^  repository: offramp$|  repository: $IMAGE|" deploy/chart/values.yaml
          helm package deploy/chart --destination assets
          helm push "assets/offramp-$VERSION.tgz" "$CHARTS"
      - name: Publish the binaries
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd assets && sha256sum ./* > ../SHA256SUMS)
          # A new release stays a draft until it has all its files.
          if ! gh release view "$GITHUB_REF_NAME" > /dev/null; then
            gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes
          fi
          gh release upload "$GITHUB_REF_NAME" --clobber assets/* SHA256SUMS
          gh release edit "$GITHUB_REF_NAME" --draft=false

  # This comes last, since a crate's version can never be replaced.
  sdk:
    needs: [check, publish]
    runs-on: ubuntu-24.04
    env:
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - name: Publish the SDK, unless this version is there already
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: |
          # Outside the checkout, cargo cannot take the local crate for the published one.
          if ! (cd "$RUNNER_TEMP" && cargo info --registry crates-io "offramp-sdk@$VERSION"); then
            cargo publish --locked --package offramp-sdk
          fi
