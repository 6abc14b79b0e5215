"""What a value is: its type, its form in memory, and its form as text and JSON.

| type | in memory |
|---|---|
| text, file | a `str` that is never "" |
| number | a finite `float` |
| date | a `datetime` in UTC, to the millisecond |
| interval | a `timedelta` |
| yes/no | a `bool` |
| option | its name |
| thing | its unique id; the thing may have been deleted since |
| shape, map | a `dict`; a missing key is empty |
| list | a `tuple` or a `ListView`; an empty list is `()` |

Every other empty value is `None`. Values are never changed in place.
"""
