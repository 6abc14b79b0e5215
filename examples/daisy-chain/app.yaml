# Two loops in a row: the second starts when the first has ended, and sees all that it made.
types:
  Seat:
    number: number
  Ticket:
    seat: Seat
    code: text

workflows:
  open_hall:
    parameters:
      seats: number
    steps:
      - schedule: create_seats
        with:
          total: ${seats}
        then:
          schedule: create_tickets
          with:
            # Worked out when the first loop ends, not now.
            seats: ${search for Seat}

  create_seats:
    parameters:
      total: number
      current: {type: number, default: 1}
    steps:
      - create: Seat
        set:
          number: ${current}
      - schedule: create_seats
        with:
          total: ${total}
          current: ${current + 1}
        only_when: current < total

  create_tickets:
    parameters:
      seats: list of Seat
    steps:
      - create: Ticket
        set:
          seat: ${seats:first item}
          code: ${random string(8)}
      - schedule: create_tickets
        with:
          seats: ${seats:items from# 2}
        only_when: seats:count > 1
