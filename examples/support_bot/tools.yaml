# Gives a model the shop's two tools, with canned results. The questions are model-written.
#
#   measurand run examples/support_bot/tools.yaml -m HuggingFaceTB/SmolLM2-1.7B-Instruct
format: 2
name: shop-tools
max_tokens: 80
tools:
  - name: lookup_order
    description: Say where an order is.
    parameters: &one_order
      type: object
      properties: {order_id: {type: string}}
      required: [order_id]
    results:
      - {arguments: {order_id: A17}, result: Delivered on Monday.}
      - {arguments: {order_id: C08}, result: With the courier in Galway.}
    result: No such order.
  - name: start_return
    description: Start the return of an order.
    parameters: *one_order
    result: Return started. The label is R-4410.
items:
  - {id: delivered, question: "Where is order A17?", expected_calls: 'lookup_order(order_id="A17")', checks: ["icontains: Monday"]}
  - {id: in-transit, question: "Has C08 arrived yet?", expected_calls: 'lookup_order(order_id="C08")', checks: ["icontains: Galway"]}
  - {id: unknown, question: "Please track order Z99.", expected_calls: 'lookup_order(order_id="Z99")'}
  - {id: return, question: "I want to return order A17.", expected_calls: 'start_return(order_id="A17")', checks: ["contains: R-4410"]}
  - {id: send-back, question: "The pump in order E64 leaks. Can I send it back?", expected_calls: 'start_return(order_id="E64")'}
  - {id: two, question: "Where are orders A17 and C08?", expected_calls: 'lookup_order(order_id="A17"), lookup_order(order_id="C08")'}
  - {id: thanks, question: "Thank you, that is all.", expected_calls: none}
  - {id: general, question: "How often should I oil a chain?", expected_calls: none}
