schema: 1
skill: log-summarizer
cases:
  - id: count-timeouts
    status: pinned
    prompt: Summarize the log in ferry.txt to output/summary.txt.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/ferry.txt
          dest: ferry.txt
    golden:
      output_path: output/summary.txt
      path: evals/goldens/count-timeouts.txt
      kind: text
    contains:
      - "Errors: 2"
      - "Warnings: 1"
  - id: edge-quiet
    status: pinned
    prompt: Summarize the log in quiet.txt to output/summary.txt.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/quiet.txt
          dest: quiet.txt
    golden:
      output_path: output/summary.txt
      path: evals/goldens/edge-quiet.txt
      kind: text
    contains:
      - "Errors: 0"
  - id: unrelated
    status: pinned
    prompt: Suggest a name for a grey kitten.
    should_trigger: false
