#!/usr/bin/env bash
# Runs every fuzz test for a time: hack/fuzz.sh 20s
set -euo pipefail

git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ name; do
  echo "== $name in $(dirname "$file")"
  go test -vet=off "./$(dirname "$file")" -run '^$' -fuzz "^$name\$" -fuzztime "$1" | tail -n 20
done
