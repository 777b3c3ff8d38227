# Publishes the image and the chart to this repository's packages when a version is tagged.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read
  packages: write

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml
    permissions:
      contents: read

  image:
    needs: ci
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "version: ${GITHUB_REF_NAME#v}" charts/shoal/Chart.yaml
      - name: Build and push
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCHITECTURE"
          docker build --tag "$image" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          for program in operator adapter coordinator; do
            docker run --rm "$image" "shoal-$program" --version
          done
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$image"

  chart:
    needs: image
    runs-on: ubuntu-24.04
    env:
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - name: Join the architectures under one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Push the chart, with that image as its default
        run: |
          sed -i "s|^  repository: shoal$|  repository: ghcr.io/${GITHUB_REPOSITORY,,}|" charts/shoal/values.yaml
          helm package charts/shoal
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm push "shoal-${GITHUB_REF_NAME#v}.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"

  plugin:
    needs: image
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-22.04}
          - {platform: linux-arm64, runner: ubuntu-22.04-arm}
          - {platform: darwin-arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: write
    env:
      ARCHIVE: kubectl-shoal-${{ matrix.platform }}.tar.gz
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Build, with the link that kubectl's completion looks for
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --profile dist --locked --package kubectl-shoal
          ln -s kubectl-shoal target/dist/kubectl_complete-shoal
          tar -czf "$ARCHIVE" LICENSE -C target/dist kubectl-shoal kubectl_complete-shoal
      - name: Attach it to the release, which the first job to get here makes
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes "" || gh release view "$GITHUB_REF_NAME"
          gh release upload "$GITHUB_REF_NAME" "$ARCHIVE"
