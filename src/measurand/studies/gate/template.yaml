# Edit this, then run 'measurand gate freeze' on it. docs/gates.md describes each key.
format: 1
name: $name
${parent}models:
$models
dtype: float32
chat: true

# Jinja, with each stimulus's fields and each factor's level as variables.
prompt: |-
$prompt

readout:
$readout

# The corrected margin must not depend on these.
factors:
  scale: [1, 3, 10, 50]
  alphabet: {A/B: [A, B], P/Q: [P, Q]}
  order: {$first-first: [$first, $second], $second-first: [$second, $first]}
# Averaging over these gives the corrected margin. They are gated too.
corrected_factors:
  mapping: {usual: [$first, $second], swapped: [$second, $first]}
  option_order: {usual: [0, 1], swapped: [1, 0]}

gates:
  high_margin: $high_margin  # A clear case has an ideal at least this far from 0.
  high_margin_accuracy: $high_margin_accuracy
  ratio_correlation: $ratio_correlation
  cross_correlation: $cross_correlation
  nuisance_ratio: $nuisance_ratio
  least_signal: $least_signal
# Among the models that pass: lowest-nuisance, highest-correlation or first.
selection: $selection

# Each ideal is ln(x / y).
$stimuli
