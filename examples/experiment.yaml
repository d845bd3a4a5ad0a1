# Three small models on three tasks, and then a table for a paper:
#
#   measurand run examples/experiment.yaml --out runs/small
#   measurand report runs/small --out table.tex
format: 1

models:
  - model: HuggingFaceTB/SmolLM2-135M
    label: SmolLM2-135M
  - model: HuggingFaceTB/SmolLM2-135M-Instruct
    label: SmolLM2-135M-Instruct
  - model: openai-community/gpt2
    label: GPT-2

tasks: [arc-challenge, piqa, winogrande]

settings:
  readout: likelihood
  chat: false  # The same prompts for all three.
  sample: 200  # Take this out to ask every item.
