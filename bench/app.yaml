# As in the peers, a row is a number and a text, with no key, so that a repeat would show.
types:
  Row: {number: number, name: text}
  Page: {name: text, visits: number}
  Queue: {numbers: list of number}
  Lead: {name: text, email: text, number: number}
  Contact: {name: text, email: {type: text, unique: yes}, number: {type: number, unique: yes}}

workflows:
  chain:
    parameters:
      total: number
      number: {type: number, default: 1}
    steps:
      - create: Row
        set:
          number: ${number}
          name: Row ${number}
      - schedule: chain
        with:
          total: ${total}
          number: ${number + 1}
        only_when: number < total

  item:
    parameters: {number: number}
    steps:
      - create: Row
        set:
          number: ${number}
          name: Row ${number}

  add_page:
    parameters: {number: number}
    steps:
      - create: Page
        set:
          name: Thing ${number}
          visits: 0

  visit:
    parameters: {visited: Page}
    steps:
      - change: visited
        set:
          visits: ${visited's visits + 1}

  by_index:
    parameters:
      names: list of text
      index: {type: number, default: 1}
    steps:
      - create: Row
        set:
          number: ${names:item# index:converted to number}
          name: ${names:item# index}
      - schedule: by_index
        with:
          names: ${names}
          index: ${index + 1}
        only_when: index < names:count

  minus_first:
    parameters: {names: list of text}
    steps:
      - create: Row
        set:
          number: ${names:first item:converted to number}
          name: ${names:first item}
      - schedule: minus_first
        with:
          names: ${names:minus item:names:first item}
        only_when: names:count > 1

  take_first:
    parameters: {queue: Queue, left: number}
    steps:
      - create: Row
        set:
          number: ${queue's numbers:first item}
      - change: queue
        remove:
          numbers: ${queue's numbers:first item}
      - schedule: take_first
        with:
          queue: ${queue}
          left: ${left - 1}
        only_when: left > 1

  take_last:
    parameters: {queue: Queue, left: number}
    steps:
      - create: Row
        set:
          number: ${queue's numbers:last item}
      - change: queue
        remove:
          numbers: ${queue's numbers:last item}
      - schedule: take_last
        with:
          queue: ${queue}
          left: ${left - 1}
        only_when: left > 1

  get:
    parameters: {number: number}
    steps:
      - http:
          url: ${env API}/${number}
      - create: Row
        set:
          number: ${number}

  post:
    parameters: {number: number}
    steps:
      - http:
          method: POST
          url: ${env API}/${number}
          json:
            number: ${number}
      - create: Row
        set:
          number: ${number}

  clear:
    steps:
      - delete: search for Row
