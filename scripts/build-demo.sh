#!/usr/bin/env bash
# Builds the demo into www/dist, or the folder that is given, from www/src and the package in pkg/dist. Any static host
# can serve the result. SAMEBIT_REPORT_URL is where the page asks visitors to send their reports.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:-www/dist}

report_url=${SAMEBIT_REPORT_URL:-}
address='^(https://|mailto:)[^[:space:]"<>\|]+$'
if [[ -n $report_url && ! $report_url =~ $address ]]; then
  echo "SAMEBIT_REPORT_URL must be an https: or mailto: address, with spaces and quotes percent-encoded" >&2
  exit 1
fi

(($# > 0)) || rm -rf www/dist
tsc -p www --outDir "$out"
cp -R www/src/styles "$out"
# An ampersand is escaped for HTML, and then for sed.
escaped=${report_url//&/'\&amp;'}
sed "s|name=\"report-url\" content=\"|&$escaped|" www/src/index.html >"$out/index.html"

# www/src/vendor has the types of these two.
mkdir -p "$out"/vendor/{samebit,marked}
cp -R pkg/dist/. LICENSE-APACHE LICENSE-MIT "$out/vendor/samebit"
find "$out/vendor" -name '*.d.ts' -delete
cp node_modules/marked/{lib/marked.esm.js,LICENSE} "$out/vendor/marked"
