skilleval: 1
cases:
  - id: march
    prompt: Make the sales report from sales.csv.
    should_trigger: true
    files: {sales.csv: fixtures/march.csv}
    judges:
      # A workbook is searched by its formulas as well as its values, so a typed-in total fails here.
      - {type: Contains, name: formulas, strings: ["=B2*C2", "=SUM(D2:D4)"], path: output/sales.xlsx}
      - {type: Contains, name: total, strings: ["281.50"], path: output/sales.xlsx}
      - &no_errors {type: Regex, name: no_errors, pattern: "#(REF!|DIV/0!|VALUE!|NAME)", absent: true, path: output/sales.xlsx}
      - {type: Contains, name: memo, strings: ["281.50", Sencha], path: output/memo.docx}

  - id: april
    prompt: I need a workbook and a memo on the sales in sales.csv.
    should_trigger: true
    files: {sales.csv: fixtures/april.csv}
    judges:
      - {type: Contains, name: formulas, strings: ["=B2*C2", "=SUM(D2:D5)"], path: output/sales.xlsx}
      - {type: Contains, name: total, strings: ["1,375.00"], path: output/sales.xlsx}
      - *no_errors
      - {type: Contains, name: memo, strings: ["1,375.00", Matcha], path: output/memo.docx}

  - id: unrelated
    prompt: How long should green tea steep?
    should_trigger: false
