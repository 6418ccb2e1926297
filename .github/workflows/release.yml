# A tag such as v1.2.3 publishes Linux binaries, an image and the Helm chart, for amd64 and arm64.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

concurrency: release

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Match the tag to the crate and the chart
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" helm/Chart.yaml
          grep -Fx "appVersion: $version" helm/Chart.yaml
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: .ci/run

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.check.outputs.image }}:${{ needs.check.outputs.version }}-${{ matrix.arch }}
      VERSION: ${{ needs.check.outputs.version }}
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build the image
        run: |
          docker build --tag "$IMAGE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=$VERSION" .
      - name: Run it against Kafka
        run: |
          docker tag "$IMAGE" viewstream-viewstream
          docker compose up --detach --wait --no-build || { docker compose logs; exit 1; }
          curl --fail 'http://127.0.0.1:8080/v1/views/sales_by_store/rows/lisbon?fresh=true'
          docker compose down --volumes
      - name: Pack the same binary
        run: |
          name=viewstream-$VERSION-linux-$ARCH
          docker build --target binary --output "$RUNNER_TEMP/$name" .
          "$RUNNER_TEMP/$name/viewstream" test topologies
          cp LICENSE README.md "$RUNNER_TEMP/$name"
          tar --create --gzip --owner 0 --group 0 --file "$name.tar.gz" --directory "$RUNNER_TEMP" "$name"
      - uses: actions/upload-artifact@v7
        with:
          name: binary-${{ matrix.arch }}
          path: viewstream-*.tar.gz
          if-no-files-found: error
      - name: Push the image
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [check, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.check.outputs.image }}
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: binary-*
          path: dist
          merge-multiple: true
      - name: Pack the chart, with this repository's image
        run: |
          sed -i "s|^  repository: \"\"$|  repository: $IMAGE|" helm/values.yaml
          grep -Fx "  repository: $IMAGE" helm/values.yaml
          helm package helm --destination dist
          (cd dist && sha256sum viewstream-* >SHA256SUMS)
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION"-{amd64,arm64}
          flags=(--verify-tag --generate-notes)
          [[ $VERSION != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/*
