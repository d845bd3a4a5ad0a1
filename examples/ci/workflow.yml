# For GitHub Actions: copy it to .github/workflows/, and name your own folder and model.
name: evaluate
on: pull_request
permissions:
  contents: read
jobs:
  evaluate:
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: examples/ci
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install measurand from its checkout
        run: pip install ../..
      - name: Check the bot
        run: sh check.sh bot:released
      - name: Show the verdicts
        if: always()
        run: cat reports/*.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: evaluation
          path: |
            examples/ci/reports
            examples/ci/runs
