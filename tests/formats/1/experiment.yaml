format: 1
models:
  - {model: "openai:mock", label: plain, step: 1, price: 1/2}
  - model: "openai:mock"
    label: keyed
    settings: {api_key_env: MOCK_KEY, price: 1/2}
tasks:
  - {task: questions.csv, limit: 2}
settings: {readout: text, max_cost: 5}
cross:
  system: {terse: Be terse., kind: Be kind.}
