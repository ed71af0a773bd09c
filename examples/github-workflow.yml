# Copy this to .github/workflows/ and ci.py to your repository's root. Then set the secret ANTHROPIC_API_KEY, and the
# variable SKILLEVAL_SOURCE to where pip finds skilleval: a wheel, or a git URL with a commit.
name: Skill evals

on:
  pull_request:
    paths: ["skills/**"]

permissions:
  contents: read

# A new push stops the run of the last one, which would only cost money.
concurrency:
  group: skill-evals-${{ github.ref }}
  cancel-in-progress: true

jobs:
  evaluate:
    # A fork's pull request gets no secrets, so there would be nothing to measure with.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        skill: [office-guide]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install
        run: |
          pip install "$SOURCE"
          npm install --global @anthropic-ai/claude-code@2.1.358
        env:
          SOURCE: ${{ vars.SKILLEVAL_SOURCE }}
      - name: Evaluate
        run: python ci.py "skills/$SKILL"
        env:
          SKILL: ${{ matrix.skill }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: eval-${{ matrix.skill }}
          path: |
            eval/report.html
            eval/junit.xml
