format: 1
name: shop
url: http://127.0.0.1:${SHOP_PORT}/threads/{{session}}?api-version=3
method: put
headers:
  Authorization: Bearer ${SHOP_TOKEN}
body:
  text: "{{message}}"
  before: "{{history}}"
  rules: "{{system}}"
  options: {temperature: "{{temperature}}", limit: "{{max_tokens}}", stream: true}
roles:
  user: {human: "{{content}}"}
  assistant: {bot: "{{content}}"}
session:
  path: thread
  start: {url: "http://127.0.0.1:${SHOP_PORT}/threads", body: {user: test}}
stream:
  end: "[DONE]"
  text_event: token
reply:
  text: delta
  tool_calls: calls
  retrieved: sources[*].text
  prompt_tokens: usage.read
  completion_tokens: usage.written
  finish_reason: reason
  error: error
