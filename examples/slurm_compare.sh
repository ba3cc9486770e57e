#!/usr/bin/env bash
#SBATCH --job-name=cdm-compare
#SBATCH --nodes=1
#SBATCH --gpus-per-node=a100:2
#SBATCH --time=12:00:00
# Usage: DATA=MIMIC_CDM sbatch slurm_compare.sh [DISEASE] [more arguments of `bedside study`]
# The folder has no time in its name, so that a job which ran out of time resumes when it is submitted again.
set -euo pipefail

disease=${1:-cholecystitis}
exec bedside study cdm/planner --data "${DATA:?Set DATA to the folder of MIMIC-IV-Ext-CDM}" \
  --model "${MODEL:-hf/${HF_MODEL_ID:-google/medgemma-27b-text-it}}" \
  --sample "${SAMPLE_COUNT:-20}" --seed "${SEED:-2023}" --out "${OUT_DIR:-outputs/compare/$disease}" \
  "pathology=$disease" "planner=${PLANNER_CONFIG:-GPTOss20BPlanner}" "reasoning_effort=${REASONING_EFFORT:-low}" \
  max_context_length=16384 "${@:2}"
