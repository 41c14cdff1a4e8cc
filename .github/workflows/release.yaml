name: release
on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  release:
    runs-on: ubuntu-24.04
    permissions:
      contents: write  # The release's files.
      packages: write
      id-token: write  # cosign signs as this workflow, so there is no key to keep.
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: sigstore/cosign-installer@v3
      - name: Build and push
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          registry="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
          echo "REGISTRY=$registry" >>"$GITHUB_ENV"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          make release REGISTRY="$registry" PLATFORMS=linux/amd64,linux/arm64 TAG="$GITHUB_REF_NAME"
      - name: Sign
        run: |
          cosign sign --yes --recursive "$(cat dist/image.txt)"
          cosign sign --yes "$REGISTRY/draino:$(yq .version manifests/helm/draino/Chart.yaml)"
          cosign sign-blob --yes --bundle=dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes 'See CHANGELOG.md.' dist/*
