# What the payment service says in a simulation: the second charge is declined, and all others are taken.
- method: POST
  url: /charges
  replies:
    - status: 200
    - status: 402
    - status: 200
