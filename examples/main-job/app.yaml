# The main job: import a Bubble CSV export, and go over its things by recursion and on a list.
settings:
  email:
    from: app@example.com
    server: outbox

options:
  Status: [Open, Overdue, Paid]

types:
  Invoice:
    Customer: text
    Amount: number
    Due: date
    Status: Status
    Tags: list of text
    Number: text
    Late fee: number

workflows:
  # By recursion, the way it is written in Bubble: each run does one item and schedules the next.
  number_invoices:
    parameters:
      invoices: list of Invoice
      index: {type: number, default: 1}
    steps:
      - change: invoices:item# index
        set:
          Number: INV-${index}
      - schedule: number_invoices
        with:
          invoices: ${invoices}
          index: ${index + 1}
        only_when: index < invoices:count
      - email:
          to: owner@example.com
          subject: Invoices numbered
          body: All ${invoices:count} invoices have a number.
        only_when: index is invoices:count

  # On a list: one run for each item, and a report when the last has ended.
  add_late_fees:
    parameters:
      invoices: list of Invoice
      seconds_apart: {type: number, default: 0}
    steps:
      - schedule: add_late_fee
        for_each: invoices
        interval: ${seconds_apart}
        with:
          invoice: ${this}
        then:
          schedule: report
          with:
            done: ${job's done}
            failed: ${job's failed}

  add_late_fee:
    parameters:
      invoice: Invoice
    steps:
      - change: invoice
        set:
          Late fee: ${if invoice's Status is Status.Overdue then (invoice's Amount * 0.02):rounded to 2 else 0}

  report:
    parameters:
      done: number
      failed: number
    steps:
      - email:
          to: owner@example.com
          subject: Late fees added
          body: ${done} invoices were done and ${failed} failed. The fees come to ${search for Invoice's Late fee:sum:rounded to 2}.
