# One heavy job, moved out of Bubble while the data stays there: add up every customer's orders.
# Bubble calls `total_orders`. Treadle reads all orders, writes each customer's totals back, and calls `orders_totalled`.

constants:
  requests_per_minute: 12000  # Bubble's Starter plan allows 15,000, shared with all other callers

services:
  bubble:
    url: ${env BUBBLE_URL}/api/1.1
    headers:
      Authorization: Bearer ${env BUBBLE_TOKEN}
    rate: ${requests_per_minute}/m

shapes:
  # Bubble leaves out a field that is empty, and here it is empty again.
  Bubble Order: {_id: text, Created Date: date, Customer: text, Amount: number}
  Page: {results: list of Bubble Order, remaining: number}

# Working copies, deleted at the end. Each belongs to one request, so two can run at once.
types:
  Order:
    request: text
    bubble id: {type: text, index: yes}
    customer: {type: text, index: yes}
    amount: number

workflows:
  total_orders:
    expose: token
    respond: early
    parameters:
      request: text  # any text that Bubble makes up; it comes back at the end
    once_per: request
    steps:
      - schedule: read_page
        with:
          request: ${request}
        then:
          schedule: write_totals
          with:
            request: ${request}

  # Bubble serves nothing past offset 50,000. So each page starts at the last date seen, and the offset only
  # steps over the orders of that very millisecond. Sorting by id as well keeps those in one order.
  # A deletion moves the later ones forward, past the offset. So pages overlap by one order, which shows any gap.
  read_page:
    max_loops: 10000
    parameters:
      request: text
      since: {type: date, default: 2000-01-01}
      offset: {type: number, default: 0}  # of the last order seen, among those made at `since`
    steps:
      - http:
          service: bubble
          url: /obj/order
          query:
            constraints: '[{"key": "Created Date", "constraint_type": "greater than", "value": "${since - seconds(0.001)}"}]'
            sort_field: Created Date
            additional_sort_fields: '[{"sort_field": "_id", "descending": false}]'
            cursor: ${offset}
            limit: 100
          returns: {response: Page}
        as: reply
      - let: reply's response's results
        as: orders
      - fail: Bubble served nothing after ${offset + orders:count} orders of one millisecond, and has more.
        only_when: orders:count <= 1 and reply's response's remaining > 0
      - let: offset > 0 and search for Order(bubble id = orders:first item's _id, request = request) is empty
        as: gap
      - schedule: read_page
        with:
          request: ${request}
          since: ${since}
          offset: ${(offset - 99):max 0}
        only_when: gap
      - stop: yes
        only_when: gap
      - create: Order
        for_each: orders
        match: [bubble id, request]
        set:
          request: ${request}
          bubble id: ${this's _id}
          customer: ${this's Customer}
          amount: ${this's Amount}
      - let: orders:last item's Created Date
        as: last
      - schedule: read_page
        with:
          request: ${request}
          since: ${last}
          offset: ${orders:filtered(this's Created Date is last):count - 1 + (if last is since then offset else 0)}
        only_when: reply's response's remaining > 0

  write_totals:
    parameters:
      request: text
    steps:
      - schedule: write_total
        for_each: search for Order(request = request, customer is not empty)'s customer:unique elements
        with:
          request: ${request}
          customer: ${this}
        then:
          schedule: finish
          with:
            request: ${request}
            written: ${job's done}
            failed: ${job's failed}

  write_total:
    parameters:
      request: text
      customer: text
    steps:
      - http:
          service: bubble
          method: PATCH
          url: /obj/customer/${customer}
          json:
            Order Count: ${search for Order(customer = customer, request = request):count}
            Total Spent: ${search for Order(customer = customer, request = request)'s amount:sum:defaulting to 0}
          safe_to_repeat: yes  # it sets values and adds nothing, so twice is the same as once

  finish:
    parameters:
      request: text
      written: number
      failed: number
    steps:
      # Not safe to repeat: if this call's outcome is unknown, the run is held for a person.
      - http:
          service: bubble
          method: POST
          url: /wf/orders_totalled
          json:
            request: ${request}
            orders: ${search for Order(request = request):count}
            customers: ${written}
            failed: ${failed}
      # A failed write keeps the copies, for `treadle retry`.
      - stop: yes
        only_when: failed > 0
      - delete: search for Order(request = request)
