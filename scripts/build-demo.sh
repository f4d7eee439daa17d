#!/usr/bin/env bash
# Builds the demo into www/dist, from www/src and the package in pkg/dist. Any static host can serve the result.
set -euo pipefail
cd "$(dirname "$0")/.."

rm -rf www/dist
tsc -p www
cp -R www/src/{index.html,styles} www/dist

# www/src/vendor has the types of these two.
mkdir -p www/dist/vendor/{samebit,marked}
cp -R pkg/dist/. LICENSE-APACHE LICENSE-MIT www/dist/vendor/samebit
find www/dist/vendor -name '*.d.ts' -delete
cp node_modules/marked/{lib/marked.esm.js,LICENSE} www/dist/vendor/marked
