schema: 1
skill: receipt-extractor
cases:
  - id: extract-total
    status: pinned
    prompt: Extract the merchant, date and total from receipt.txt to output/receipt.json.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/lantern-receipt.txt
          dest: receipt.txt
    golden:
      output_path: output/receipt.json
      path: evals/goldens/extract-total.json
      kind: json
    contains:
      - "Lantern Street Bakery"
      - "18.40"
  - id: edge-no-total
    status: pinned
    prompt: Extract the merchant, date and total from receipt.txt to output/receipt.json.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/torn-receipt.txt
          dest: receipt.txt
    golden:
      output_path: output/receipt.json
      path: evals/goldens/edge-no-total.json
      kind: json
    contains:
      - "null"
  - id: unrelated
    status: pinned
    prompt: Which planet has the longest day?
    should_trigger: false
