"""Each source and operator is translated, run, and gives what Bubble's manual says."""

import re

from support.exports import (
    NOW,
    THIS,
    UNSET,
    advanced,
    arbitrary,
    export,
    given,
    new_task,
    numbered,
    option,
    reply,
    search,
    source,
    text,
    where,
    workflow,
)

from treadle.values.convert import to_json

N, ZERO, NONE, S, BLANK, DAY, TAGS, ON, FILE = map(
    given, ("n", "zero", "none", "is s", "blank", "day", "tags", "on", "file")
)
PARAMETERS = {"n": "number", "zero": "number", "none": "number", "is s": "text", "blank": "text", "day": "date"}
PARAMETERS |= {"tags": "list.text", "on": "boolean", "file": "file"}
ARGUMENTS = {"n": 2, "zero": 0, "is s": " Ab,c1 ", "day": "2027-01-30T10:20:30.400Z", "tags": ["a", "b", "a"]}
ARGUMENTS |= {"file": "https://example.com/f/Q%201.pdf"}
TASKS = [
    new_task(name_text="Red peppers", rank_number=2, done_boolean=True, tags_list_text=TAGS),
    new_task(name_text="Build", rank_number=5, state_option=option("review")),
    new_task(name_text="Rest"),
]


def names(tasks):
    return tasks / "name_text"


NUMBERS = [
    (N.plus(3).times(4), 20),
    (N.plus(N.times(4)), 10),
    (N.minus(N.minus(5)).minus(1), 4),
    (N.times(3).plus(1).divide(2).floor(), 3),
    (N.divide(ZERO), None),
    (N.divide(NONE).plus(1), 1),
    (N.plus(5).modulo(N), 1),
    (N.divide(N.plus(2)), 0.5),
    (N.plus("1.5"), 3.5),
    (text(N), 2),
    (S.length(), 7),
    (arbitrary("1", N).convert_to_number(), 12),
    (N.equals(2).format_boolean_number(), 1),
    (ON.format_boolean_number(formatting_for_true=5, formatting_for_false=N), 2),
    (DAY.extract_from_date(component_to_extract="month"), 1),
    (NOW.extract_from_date(component_to_extract="UNIX"), 1799053200000),
    (TAGS.count(), 3),
    ((search() / "rank_number").sum(), 7),
    (option("open") / "rank", 5),
    (option("open") / "next" / "rank", 7),
    (source("Formulas", formula_type="RandomString", length=9, numbers=True).extract_regex(regex="\\d").count(), 9),
]
ANSWERS = [
    (N.equals(2).or_(N.equals(3)).and_(N.equals(4)), False),
    (N.equals(2).or_(N.equals(3).and_(N.equals(4))), True),
    (N.plus(1).greater_than(2).and_(N.less_than(3)).and_(N.not_equals(1)), True),
    (N.less_or_equal_than(2).equals(N.greater_or_equal_than(3)), False),
    (N.equals(2).is_true(), True),
    (ON.is_true(), False),
    (ON.is_false(), True),
    (BLANK.is_empty().and_(S.is_not_empty()), True),
    (BLANK.equals(text("")), True),
    (S.contains(text("b,")).and_(S.not_contains("B")), True),
    (TAGS.contains("b").and_(TAGS.not_contains("c")), True),
    (arbitrary("a").is_contained_by_list(TAGS).and_(S.is_not_contained_by_list(TAGS)), True),
    (source("PageData", name="AppIsTest"), False),
    (source("CurrentUser").logged_in(), False),
    (
        (search().last_element() / "state_option").equals(
            source("OptionValue", option_set="state", option_value="open")
        ),
        True,
    ),
]
TEXTS = [
    (text("a ${b} #c: ", N, ' "d"\\n\n e'), 'a ${b} #c: 2 "d"\\n\n e'),
    (text('"}\\', N, "\\d\n").to_uppercase(), '"}\\2\\D\n'),
    (text("12"), "12"),
    (text("no"), "no"),
    (text("two\nlines"), "two\nlines"),
    (text(N), "2"),
    (text(DAY, " ", N.equals(2)), "Jan 30, 2027 10:20 am yes"),
    (N.equals(2).format_boolean(formatting_for_true=text("is ", N), formatting_for_false=text("not")), "is 2"),
    (S.trimmed().to_lowercase().append(N).truncated(6), "ab,c12"),
    (S.to_capitalized_words().format_json_encode(), '" Ab,c1 "'),
    (S.split_by(separator=text(",")).last_element(), "c1 "),
    (S.extract_regex(regex=text("\\w\\d")).first_element(), "c1"),
    (S.find_replace(find=text(","), replace=text("")), " Abc1 "),
    (S.find_replace(find=text("[A-Z,]"), replace=text("-"), use_regex=True), " -b-c1 "),
    (S.format_text(formatting_type="url_encode", replace_space=False), "%20Ab%2Cc1%20"),
    (arbitrary("ada:pw").to_base64(), "YWRhOnB3"),
    (TAGS.specific_item(N), "b"),
    (TAGS.format_as_text(content=text("<", THIS, ">"), delimiter=text("; ")), "<a>; <b>; <a>"),
    (N.times(617.25).format_number(decimal_place=2, thousand_separator="comma"), "1,234.50"),
    (N.times(617.25).format_number(decimal_place=1, thousand_separator="space", decimal_separator="comma"), "1 234,5"),
    (N.divide(8).format_number(formatting_type="percentage", decimal_place=0), "25%"),
    (DAY.format_date(formatting_type="custom", custom_format="dddd mm/dd/yyyy HH:MM"), "Saturday 01/30/2027 10:20"),
    (FILE.file_name(), "Q 1.pdf"),
    (FILE.url().use_text_as(data_type="image").url(), "https://example.com/f/Q%201.pdf"),
    (option("review").display(), "In review (2nd)"),
    (text(option("open") / "code", option("review") / "code"), "12no"),
    (source("PageData", name="AppVersion"), "live"),
    (source("CurrentUser").email(), ""),
    ((search().first_element() / "_id").truncated(13).length().format_number(), "13"),
]
DATES = [
    (DAY.plus_seconds(1).plus_minutes(N).plus_hours(-1), "2027-01-30T09:22:31.400Z"),
    (DAY.plus_months(1).plus_days(N.plus(1)).plus_years(1), "2028-03-03T10:20:30.400Z"),
    (DAY.plus_months(0.6).plus_days(N.plus(0.6)).plus_years(0.99), "2028-03-03T10:20:30.400Z"),
    (DAY.plus_days(1).change_date(1).change_hours(2).change_minutes(3).change_seconds(4), "2027-01-01T02:03:04.000Z"),
    (DAY.rounded_down(component_to_extract="day"), "2027-01-30T00:00:00.000Z"),
    (source("DateTime", parsed_date=1799053200000), "2027-01-04T09:00:00.000Z"),
    (search().first_element() / "Created Date", "2027-01-04T09:00:00.000Z"),
]
LISTS = [
    (TAGS.minus_element("a"), ["b"]),
    (TAGS.minus_element(TAGS.first_element()).plus_element("c"), ["b", "c"]),
    (names(search(where("done_boolean", "equals", False))), ["Build", "Rest"]),
    (names(search(where("rank_number", "equals", NONE))), ["Rest"]),
    (
        names(search(where("rank_number", "equals", NONE), ignore_empty_constraints=True)),
        ["Red peppers", "Build", "Rest"],
    ),
    (
        names(
            search(where("rank_number", "gte", N), where("name_text", "equals", BLANK), ignore_empty_constraints=True)
        ),
        ["Red peppers", "Build"],
    ),
    (
        names(search(where("rank_number", "is_not_empty"), where("rank_number", "less than", N.plus(1)))),
        ["Red peppers"],
    ),
    (
        names(search(where("rank_number", "lte", 5), sort_field="rank_number", descending=True)),
        ["Build", "Red peppers"],
    ),
    (names(search(where("name_text", "text contains string", text("pepp")))), ["Red peppers"]),
    (names(search(where("name_text", "not text contains string", text("R")))), ["Build"]),
    (names(search(where("name_text", "text contains", text("pepper red")))), ["Red peppers"]),
    (names(search(where("tags_list_text", "contains", text("b")))), ["Red peppers"]),
    (names(search(where("name_text", "in", arbitrary("Rest,x").split_by(separator=",")))), ["Rest"]),
    (names(search(where("_id", UNSET, search().last_element() / "_id"))), ["Rest"]),
    (names(search(where("state_option", "equals", option("review")))), ["Build"]),
    (
        names(
            search().filtered(
                constraints=numbered(
                    advanced((THIS / "rank_number").greater_than(N).or_(THIS / "done_boolean")),
                    where("rank_number", "less than", 5),
                )
            )
        ),
        ["Red peppers"],
    ),
    (
        names(
            search().filtered(constraints=numbered(where("rank_number", "equals", NONE)), ignore_empty_constraints=True)
        ),
        ["Red peppers", "Build", "Rest"],
    ),
    (source("AllOptionValue", option_set="option.state").display(), ["Open", "In review (2nd)"]),
]


def test_every_expression_gives_what_bubble_would(moved):
    groups = {"number": NUMBERS, "boolean": ANSWERS, "text": TEXTS + LISTS, "date": DATES}
    cases = {f"{type}{place}": (type, *case) for type, each in groups.items() for place, case in enumerate(each)}
    values = {name: (type, expression) for name, (type, expression, _) in cases.items()}
    h = moved(export(workflow("try", PARAMETERS, *TASKS, reply(**values))))
    assert to_json(h.run("try", **ARGUMENTS).result) == {name: case[2] for name, case in cases.items()}
    assert "${(n + 3) * 4}" in h.text
    assert "${(n is 2 or n is 3) and n is 4}" in h.text
    assert re.search(r"Rank: \{type: number, index: yes\}", h.text)
