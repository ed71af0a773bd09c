schema: 1
skill: office-guide
cases:
  # No model can know these facts, so a right answer must have come from the skill.
  - id: wifi
    status: pinned
    prompt: What is the office wifi network called?
    should_trigger: true
    contains: [Kestrel]

  - id: printer
    status: pinned
    prompt: What is the name of the office printer?
    should_trigger: true
    contains: [Marigold]

  - id: door-code
    status: pinned
    prompt: What is the office door code?
    should_trigger: true
    contains: ["4172"]

  - id: meeting-room
    status: pinned
    prompt: What is the largest meeting room in the office called?
    should_trigger: true
    contains: [Juniper]

  # The skill should stay out of these.
  - id: unrelated-capital
    status: pinned
    prompt: What is the capital of Portugal?
    should_trigger: false

  - id: unrelated-spider
    status: pinned
    prompt: How many legs does a spider have?
    should_trigger: false
