#!/usr/bin/env bash
# stages.sh COMMAND... [--beside COMMAND...]
#
# Runs commands in order and prints the time of each, also to the file in STAGE_TIMES. It fails if any of them does.
# Those after --beside run in the background meanwhile, and their output is held back until the others have ended.
set -euo pipefail

in_order() {
  local command start status seconds line
  for command in "$@"; do
    echo "==> $command"
    start=$SECONDS
    status=passed
    bash -c "$command" || status=FAILED
    seconds=$((SECONDS - start))
    printf -v line '%3d:%02d  %s  %s' $((seconds / 60)) $((seconds % 60)) $status "$command"
    echo "<== $line"
    echo "$line" >>"${STAGE_TIMES:-/dev/null}"
    [[ $status == passed ]] || return 1
  done
}

foreground=()
while (($#)) && [[ $1 != --beside ]]; do
  foreground+=("$1")
  shift
done
if (($# == 0)); then
  in_order "${foreground[@]}"
  exit
fi
shift

log=$(mktemp)
# Job control gives the background a process group, so that a failure or Ctrl-C can end its children too.
set -m
in_order "$@" </dev/null >"$log" 2>&1 &
background=$!
set +m
trap 'kill -- -$background 2>/dev/null || true; rm "$log"' EXIT

in_order "${foreground[@]}"
status=0
wait $background || status=$?
cat "$log"
exit $status
