schema: 1
skill: sql-writer
cases:
  - id: open-orders
    status: pinned
    prompt: Using schema.sql, write SQL for the id and total of open orders to output/query.sql.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/schema.sql
          dest: schema.sql
    golden:
      output_path: output/query.sql
      path: evals/goldens/open-orders.sql
      kind: text
    contains:
      - "FROM orders"
      - "'open'"
  - id: edge-unknown-column
    status: pinned
    prompt: Using schema.sql, write SQL for the customer_email of all orders to output/query.sql.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/schema.sql
          dest: schema.sql
    golden:
      output_path: output/query.sql
      path: evals/goldens/edge-unknown-column.sql
      kind: text
    contains:
      - "unknown column"
  - id: unrelated
    status: pinned
    prompt: Translate good morning into Portuguese.
    should_trigger: false
