schema: 1
skill: readme-writer
cases:
  - id: write-readme
    status: pinned
    prompt: Turn brief.txt into a README at output/README.md.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/brief.txt
          dest: brief.txt
    golden:
      output_path: output/README.md
      path: evals/goldens/write-readme.md
      kind: text
    contains:
      - "# Tidepool"
      - "MIT"
  - id: edge-missing-license
    status: pinned
    prompt: Turn brief.txt into a README at output/README.md. Do not make up a license.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/brief-no-license.txt
          dest: brief.txt
    golden:
      output_path: output/README.md
      path: evals/goldens/edge-missing-license.md
      kind: text
    contains:
      - "not specified"
  - id: unrelated
    status: pinned
    prompt: How many minutes should I boil an egg for a runny yolk?
    should_trigger: false
