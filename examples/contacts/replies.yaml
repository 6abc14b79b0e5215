# What the API says in a simulation. The first rule that matches answers.
- url: /contacts?cursor=second
  json:
    people:
      - {id: c3, name: Cy, email: cy@example.com}
- url: /contacts
  json:
    people:
      - {id: c1, name: Ada, email: ada@example.com}
      - {id: c2, name: Bo, email: bo@example.com}
    next: second
