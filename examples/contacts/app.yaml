# Copy contacts from a paged API, a page in each run. Matching by their id there makes it safe to sync again.
services:
  crm:
    url: ${env CRM_URL}
    rate: 10/s
    headers:
      Authorization: Bearer ${env CRM_TOKEN}

shapes:
  Person: {id: text, name: text, email: text}

types:
  Contact:
    outside id: {type: text, unique: yes}
    name: text
    email: text

workflows:
  sync_contacts:
    parameters:
      cursor: {type: text, optional: yes}
    # Only the API knows where the pages end, so this is the guard against one that never says.
    max_loops: 10000
    steps:
      - http:
          service: crm
          url: /contacts
          query:
            cursor: ${cursor}
          returns: {people: list of Person, next: text}
        as: page
      - create: Contact
        for_each: page's people
        match: [outside id]
        set:
          outside id: ${this's id}
          name: ${this's name}
          email: ${this's email}
      - schedule: sync_contacts
        with:
          cursor: ${page's next}
        only_when: page's next is not empty
