#!/bin/sh
# Fail a build whose model is worse than the last release's: ci_gate.sh RELEASED CANDIDATE DATA
set -eu
flags="--suites=corruptions --cells=15 --limit=1000"

# Keep gate/released between builds, and delete it at each release.
[ -f gate/released/results.json ] || keras-vac evaluate "$1" --data="$3" $flags --output=gate/released

# One point allows for the spread between training runs.
keras-vac evaluate "$2" --data="$3" $flags --output=gate/candidate \
    --baseline=gate/released --max_rise=1 --summary="${GITHUB_STEP_SUMMARY:-gate/summary.md}"
