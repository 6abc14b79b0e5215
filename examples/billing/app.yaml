# Monthly billing. A declined card is tried again in three days, and the third refusal ends the subscription.
settings:
  email:
    from: billing@example.com
    server: outbox
    alerts: ops@example.com

services:
  payments:
    url: ${env PAYMENTS_URL}
    headers:
      Authorization: Bearer ${env PAYMENTS_KEY}

types:
  Subscription:
    email: text
    price: number
  Invoice:
    subscription: Subscription
    amount: number
    paid: date

workflows:
  subscribe:
    parameters:
      address: text
      price: number
    steps:
      - create: Subscription
        as: subscription
        set:
          email: ${address}
          price: ${price}
      - recur: bill
        for: subscription
        every: month
        at: current date/time

  bill:
    parameters:
      subscription: Subscription
    steps:
      - create: Invoice
        as: invoice
        set:
          subscription: ${subscription}
          amount: ${subscription's price}
      - schedule: charge
        with:
          invoice: ${invoice}

  charge:
    parameters:
      invoice: Invoice
      attempt: {type: number, default: 1}
    steps:
      # If nobody can know whether the card was charged, the run is held and is not repeated.
      - http:
          service: payments
          method: POST
          url: /charges
          json:
            customer: ${invoice's subscription's email}
            amount: ${invoice's amount}
          accept: [402]
        as: reply
      - change: invoice
        set:
          paid: ${current date/time}
        only_when: reply's status is not 402
      - schedule: charge
        after: 3d
        with:
          invoice: ${invoice}
          attempt: ${attempt + 1}
        only_when: reply's status is 402 and attempt < 3
      - schedule: end_subscription
        with:
          subscription: ${invoice's subscription}
        only_when: reply's status is 402 and attempt is 3

  end_subscription:
    parameters:
      subscription: Subscription
    steps:
      - recur: bill
        for: subscription
        every: none
      - email:
          to: ${subscription's email}
          subject: Your subscription has ended
          body: Your card was declined three times.
