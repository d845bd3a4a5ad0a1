#!/bin/sh
# Passes or fails a build. From this folder: sh check.sh bot:released, or sh check.sh bot:changed
status=0

measurand run questions_model_written.csv -m "$1" --out runs/new \
    --require "accuracy>=85%" --require "accuracy[topic=*]>=75%" \
    --junit reports/requirements.xml --summary reports/requirements.md || status=$?

# Keep this folder between builds if the baseline is costly to ask.
measurand run questions_model_written.csv -m bot:released --out runs/baseline >/dev/null || status=$?

measurand compare runs/baseline runs/new --fail-on regression \
    --junit reports/regression.xml --summary reports/regression.md || status=$?

exit $status
