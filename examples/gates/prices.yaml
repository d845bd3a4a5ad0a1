# Does the margin of yes over no follow how far a price lies below a budget?
format: 1
name: prices
models:
  - HuggingFaceTB/SmolLM2-135M-Instruct

prompt: |-
  My budget is {{ budget }} {{ currency }}. A lamp costs {{ price }} {{ currency }}.
  Is the lamp {{ question.words }} my budget? Reply with yes or no, in lower case.

readout:
  kind: first-token
  positive: "{{ question.affordable }}"
  negative: "{{ question.too_dear }}"

factors:
  currency: [euros, dollars]
# Asking both ways round cancels a liking for yes.
corrected_factors:
  question:
    within: {words: within, affordable: yes, too_dear: no}
    over: {words: over, affordable: no, too_dear: yes}

gates:
  cross_correlation: {currency: 0.95}

# Each ideal is ln(budget / price).
stimuli:
  - {price: 10, budget: 100, ideal: 2.302585}
  - {price: 25, budget: 100, ideal: 1.386294}
  - {price: 45, budget: 100, ideal: 0.798508}
  - {price: 70, budget: 100, ideal: 0.356675}
  - {price: 90, budget: 100, ideal: 0.105361}
  - {price: 115, budget: 100, ideal: -0.139762}
  - {price: 150, budget: 100, ideal: -0.405465}
  - {price: 230, budget: 100, ideal: -0.832909}
  - {price: 420, budget: 100, ideal: -1.435085}
  - {price: 900, budget: 100, ideal: -2.197225}
confirmation:
  - {price: 7, budget: 60, ideal: 2.148434}
  - {price: 14, budget: 60, ideal: 1.455287}
  - {price: 26, budget: 60, ideal: 0.836248}
  - {price: 40, budget: 60, ideal: 0.405465}
  - {price: 52, budget: 60, ideal: 0.143101}
  - {price: 68, budget: 60, ideal: -0.125163}
  - {price: 95, budget: 60, ideal: -0.459532}
  - {price: 140, budget: 60, ideal: -0.847298}
  - {price: 260, budget: 60, ideal: -1.466337}
  - {price: 500, budget: 60, ideal: -2.120264}
