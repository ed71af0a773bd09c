"""A made-up skill and a scripted agent whose trials have a little of everything that the report shows."""

import json
import random
import struct
import zlib

import skilleval as se
from skilleval import events, judges
from skilleval._core.score import Check
from tests import support

RULES = [
    "Read the receipts and write `report/summary.md` and `report/totals.json`.",
    "Convert every amount to euros at the rate of its own day.",
    "Count a refund as a negative amount, and a duplicate receipt once.",
    "Flag each meal above 60 euros.",
]
PROMPTS = {
    "team-offsite": "Put together the expense report for the Lisbon offsite from receipts.csv.",
    "mixed-currencies": "I paid in francs, pounds and euros on this trip. What does the company owe me?",
    "refunded-hotel": "The hotel refunded one night. Redo my March report so that the total is right.",
    "duplicate-receipts": "Some of these receipts were scanned twice. Make the report without double counting.",
    "over-the-limit": "Check these dinners against the policy, and tell me which need approval.",
    "empty-month": "Make my expense report for August.",
    "mileage": "Add 212 km of driving to the client in Ghent to this month's claim.",
    "unrelated-poem": "Write two lines about autumn.",
}
SUMMARY = """\
# Expenses: {case}

**Total: {total:.2f} EUR** over 14 receipts, from 3 to 7 March.

| Category | Receipts | Amount |
|---|--:|--:|
| Travel | 4 | 612.40 |
| Hotel | 3 | {hotel:.2f} |
| Meals | 7 | 284.15 |

- One dinner is above the limit, and needs `approval`.
"""


def png(heights=(61, 43, 28)):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    def pixel(x, y):
        return b"\x5b\x5b\xd6" if x % 80 in range(16, 64) and 80 - y < heights[x // 80] else b"\xff\xff\xff"

    rows = b"".join(b"\0" + b"".join(pixel(x, y) for x in range(240)) for y in range(80))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 240, 80, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


CHART = png()


def accountant(task):
    rules = task.skill.body.count("\n- ") if task.skill else 0
    luck = random.Random(f"{task.case_id} {task.trial} {rules}")
    tokens = 5200 + 450 * rules + luck.randrange(900)
    task.emit(events.Usage(input_tokens=tokens, output_tokens=640, cost_usd=tokens * 4e-6))
    if task.case_id == "unrelated-poem":
        task.emit(events.Message("No skill is needed for a poem."))
        return "The leaves let go without a sound,\nand lay their gold upon the ground."
    if (task.case_id, task.trial, rules) == ("mileage", 2, 3):
        raise ConnectionError("The provider closed the connection.")
    if task.skill:
        task.emit(events.SkillLoaded(task.skill.name))
    is_right = luck.random() < 0.15 + 0.26 * rules and (task.case_id, rules) != ("empty-month", 3)
    hotel = 438.0 if is_right else 584.0
    total = round(896.55 + hotel, 2)
    for event in (
        events.Message("I will read the receipts first, then add them up by category."),
        events.ToolCall("Read", {"file_path": "receipts.csv"}),
        events.ToolResult("date,vendor,amount,currency\n2025-03-03,Rail Europe,214.00,EUR"),
        events.ToolCall("Bash", {"command": "python totals.py receipts.csv --currency EUR"}),
        events.ToolResult(f"total {total}" if is_right else "KeyError: 'CHF'", is_error=not is_right),
    ):
        task.emit(event)
    for name, content in {
        "summary.md": SUMMARY.format(case=task.case_id, total=total, hotel=hotel),
        "totals.json": json.dumps({"currency": "EUR", "receipts": 14, "total": total}),
        "lines.csv": f"vendor,category,amount\nRail Europe,Travel,214.00\nCasa Azul,Hotel,{hotel}\n",
        "chart.png": CHART,
        "approval.d2": "claim -> manager: over 60\nclaim -> finance\nmanager -> finance: approved\nfinance -> paid\n",
        "run.metrics.json": json.dumps({"receipts": 14, "flagged": 1, "matched": 0.93}),
    }.items():
        support.write(task.workspace / "report" / name, content)
    return f"The report is in `report/summary.md`. You are owed **{total:,.2f} EUR**, and one dinner needs approval."


def expectations(ctx):
    is_right = "438" in ctx.outputs.files["report/summary.md"]
    checks = [
        Check("The summary gives a total for each category", True, "| Meals | 7 | 284.15 |"),
        Check("The refunded night is taken off", is_right, reason="" if is_right else "The hotel has all four nights."),
    ]
    return se.Score(is_right, f"{1 + is_right} of 2 met.", checks=checks)


def skill(rules):
    body = "You prepare expense reports.\n\n## Rules\n\n" + "\n".join(f"- {each}" for each in RULES[:rules])
    body = body.replace("expense reports", "expense reports for the finance team") if rules > 2 else body
    head = "---\nname: expense-report\ndescription: Makes expense reports from receipts.\n---\n\n"
    return support.write(f"v{rules}/expense-report/SKILL.md", f"{head}{body}\n").parent


def runner(rules=3, dataset=None):
    golden = support.write("totals.json", json.dumps({"currency": "EUR", "receipts": 14, "total": 1334.55}))
    checks = [judges.Golden(golden, "report/totals.json"), expectations]
    cases = [
        se.Case(name, prompt, should_trigger=is_ours, judges=checks * is_ours, tags=["edge"] * (name[0] in "de"))
        for name, prompt in PROMPTS.items()
        for is_ours in [name != "unrelated-poem"]
    ]
    config = se.Config(
        name="expense-report",
        skill=skill(rules),
        dataset=dataset(checks) if dataset else cases,
        outputs=[se.Output("report", types={"approval.d2": "graph", "*.metrics.json": "metrics"})],
    )
    return se.Runner(config, backend=accountant, progress=False)
