# The service of service.py as a model. docs/endpoints.md explains each key.
format: 1
name: support-bot
url: http://127.0.0.1:${BOT_PORT}/chat
body:
  message: "{{message}}"
  conversation: "{{session}}" # Left out of a first turn, whose reply gives it.
session:
  path: conversation
reply:
  text: answer
  tool_calls: "steps[*].{name: tool, arguments: input}"
  retrieved: sources[*].text
