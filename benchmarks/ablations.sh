#!/usr/bin/env bash
# The paper's Tables 2 and 3 at a small scale: docs/ablations.md. PREPARED is train/prepare.py's output.
#   benchmarks/ablations.sh DATA PREPARED PRIOR OUTPUT TRAINING_CLIP...
set -euo pipefail
data=$1 prepared=$2 prior=$3 out=$4
shift 4
clips=("$@")
common=(--pairs "$prepared/train/pairs" --air "$prepared/train/air" --batch 8 --tone 1 --simulated 0.33 --shallows 0)

spatial() { python train/spatial.py "${common[@]}" --steps 250 -o "$out/$1" "${@:2}"; }
temporal() {
    python train/temporal.py "${common[@]}" --steps 80 --lr 5e-4 --clips "${clips[@]}" --flow dis \
        --weights "$out/$2" -o "$out/$1" "${@:3}"
}

for seed in 0 1 2; do
    spatial "prior_$seed" --prior "$prior" --seed $seed
    spatial "random_$seed" --no-prior --seed $seed
done
python benchmarks/colour.py "$data" "$prepared/held_out" --only depth labels --weights "$out"/{prior,random}_{0,1,2}

spatial no_smoothness_or_colour --prior "$prior" --smoothness 0 --colour 0
spatial untrained --prior "$prior" --steps 0
temporal temporal_0 prior_0 --temporal 0
temporal temporal_2 prior_0
temporal temporal_40 prior_0 --temporal 40
temporal no_pretraining untrained
for name in prior_0 no_smoothness_or_colour temporal_0 temporal_2 temporal_40 no_pretraining; do
    echo "$name"
    python train/evaluate.py --weights "$out/$name" --pairs "$data/clip_pairs" \
        --clips "$data/clips/reef_gopro_1080p.mp4" --flow dis
done
