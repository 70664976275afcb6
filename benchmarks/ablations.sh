#!/usr/bin/env bash
# The paper's Tables 2 and 3 at a small scale: docs/ablations.md.
#   benchmarks/ablations.sh DATA PRIOR OUTPUT TRAINING_CLIP...
set -euo pipefail
data=$1 prior=$2 out=$3
shift 3
clips=("$@")
common=(--pairs "$data/blend" "$data/lsui/train" --shares 70 30 --glare 0 --purple 0 --blotches 0 --unevenness 0)

score() {
    echo "$1"
    python train/evaluate.py --weights "$out/$1" --pairs "$data/lsui/val" "$data/clip_pairs" \
        --clips "$data/clips/reef_gopro_1080p.mp4" --flow dis
}
spatial() { python train/spatial.py "${common[@]}" --steps 500 -o "$out/$1" "${@:2}"; }
temporal() {
    python train/temporal.py "${common[@]}" --steps 150 --lr 5e-4 --clips "${clips[@]}" --flow dis \
        --weights "$out/$2" -o "$out/$1" "${@:3}"
    score "$1"
}

spatial r --prior "$prior" --smoothness 0 --colour 0 && score r
spatial r_sm --prior "$prior" --colour 0 && score r_sm
spatial r_c --prior "$prior" --smoothness 0 && score r_c
spatial r_sm_c --prior "$prior" && score r_sm_c
spatial r_sm_c_other_seed --prior "$prior" --seed 5 && score r_sm_c_other_seed
temporal r_sm_c_t r_sm_c
temporal r_sm_c_as_long r_sm_c --temporal 0

spatial no_prior --no-prior
temporal pretraining_only no_prior
spatial untrained --prior "$prior" --steps 0
temporal prior_only untrained
spatial untrained_no_prior --no-prior --steps 0
temporal neither untrained_no_prior
