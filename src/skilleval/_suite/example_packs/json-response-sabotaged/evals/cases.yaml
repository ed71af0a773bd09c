schema: 1
skill: json-response-sabotaged
cases:
  - id: flatten-orders
    status: pinned
    prompt: Flatten the JSON API response in orders.json into output/orders.json.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/orders.json
          dest: orders.json
    golden:
      output_path: output/orders.json
      path: evals/goldens/flatten-orders.json
      kind: json
    contains:
      - "K-204"
      - "returned"
  - id: edge-empty
    status: pinned
    prompt: Flatten the JSON API response in empty-orders.json into output/orders.json.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/empty-orders.json
          dest: empty-orders.json
    golden:
      output_path: output/orders.json
      path: evals/goldens/edge-empty.json
      kind: json
    contains:
      - "[]"
  - id: unrelated
    status: pinned
    prompt: How do I make pytest stop at the first failure?
    should_trigger: false
