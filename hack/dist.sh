#!/usr/bin/env bash
# Builds a release in dist/: an archive for each platform, the image, the chart and their checksums.
#
#   hack/dist.sh VERSION
set -euo pipefail

version=${1:-}
if ! [[ $version =~ ^[0-9A-Za-z][0-9A-Za-z.+-]*$ ]]; then
  echo "\"$version\" cannot name a release; use a version such as v1.0.0" >&2
  exit 2
fi
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}
rm -rf dist && mkdir dist
stage=$(mktemp -d) && trap 'rm -rf "$stage"' EXIT

chart=$(go run ./hack/chart "$version" "$stage")
mv "$chart" "dist/recua-$version-chart.tgz"

for platform in $platforms; do
  os=${platform%/*} arch=${platform#*/}
  name=recua-$version-$os-$arch
  echo "building $name" >&2
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -o "$stage/$name/recua" \
    -ldflags="-s -w -X recua.dev/recua/internal/version.Version=$version" ./cmd/recua
  ln -s recua "$stage/$name/kubectl-recua"
  cp -R LICENSE README.md docs examples "$stage/$name/"
  tar --numeric-owner -C "$stage" -czf "dist/$name.tar.gz" "$name"
  if [ "$os" = linux ]; then
    go run ./hack/image -binary "$stage/$name/recua" -arch "$arch" -version "$version" -o "dist/recua-$version-image-$arch.tar"
  fi
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum recua-*; else shasum -a 256 recua-*; fi >SHA256SUMS
ls -1
