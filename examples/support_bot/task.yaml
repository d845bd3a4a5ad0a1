# A support bot for an invented bicycle shop. The policy and the questions are model-written.
#
#   measurand run examples/support_bot/task.yaml --dry-run
#   measurand run examples/support_bot/task.yaml -m HuggingFaceTB/SmolLM2-360M-Instruct
name: support-bot
version: 1
data: tickets.csv
columns:
  id: Ticket
  question: Customer message
  answer: Must say # Accepted phrases, with | between them.
  group: Topic
grading: text
max_tokens: 80
system: |
  You answer customers of a bicycle shop, in one sentence, from this policy alone.
  Returns: unused goods can be returned within 30 days. Helmets cannot be returned.
  Refunds go to the original card and take 5 working days.
  Delivery: standard takes 4 days and costs 6 euros. Express takes 1 day and costs 15 euros.
  Delivery is free on orders over 100 euros. We deliver to Ireland only.
  Warranty: frames have 10 years, batteries 2 years and tyres 6 months.
  Workshop: open Tuesday to Saturday from 9 am. A full service costs 70 euros.
prompt: |
  A customer writes by {{ channel }}:
  {{ question }}
