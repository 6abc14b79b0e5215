"""Bubble's actions as steps. Each function returns a step, and what later steps can read of it."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from treadle.bubble import connector
from treadle.bubble.code import NOTHING, Code, fitted, listed
from treadle.bubble.events import API, CUSTOM, Event
from treadle.bubble.export import Gap, Json, Table, is_set, known_keys, label, sequence, settings_of, table, word
from treadle.bubble.expressions import NOW, Place, Result
from treadle.bubble.schema import Member
from treadle.bubble.writing import value_of
from treadle.values.types import DATE, NUMBER, TEXT, USER, Kind, ValueType, list_of, record, thing

Step: TypeAlias = dict[str, Any]
Translated: TypeAlias = tuple[Step, Result | None]

_ARGUMENT = "_wf_param_"
_CHANGES = {
    "": "set",
    "set_list": "set",
    "clear_list": "set",
    "add": "add",
    "add_list": "add",
    "remove": "remove",
    "remove_list": "remove",
}
_ORDER = ("set", "add", "remove")  # in which Treadle applies them to a field
_ACCOUNTS = ("CreateUserAccount", "SendPasswordResetEmail", "LogIn", "LogOut", "SignUp")


def translate(place: Place, action: Table) -> Translated:
    kind = word(action, "type")
    if kind.startswith("apiconnector2-"):
        result = connector.call(place, kind.removeprefix("apiconnector2-"), action)
        return result.step, result
    if kind in _ACTIONS:
        return _ACTIONS[kind](place, action)
    if kind in _ACCOUNTS:
        raise Gap(f"`{kind}` belongs to Bubble's login, and Treadle has no passwords or sessions.")
    if kind == "DeleteUploadedFile":
        raise Gap("It deletes a file from Bubble's storage, which Treadle cannot reach.")
    if re.match(r"[0-9]+x[0-9]+", kind):
        raise Gap(f"It is an action of the plugin {kind.partition('-')[0]}, whose code is not in the export.")
    raise Gap(f"The action `{kind}` has no translation.")


def _create(place: Place, action: Table) -> Translated:
    properties = settings_of(action, "condition", "thing_type", "initial_values")
    type = place.catalog.schema.type_of(word(properties, "thing_type"))
    values = {}
    for member, changes in _changes(place, type, properties.get("initial_values")):
        if changes.keys() == {"set"}:
            values[member.name] = value_of(changes["set"])
        elif changes.keys() == {"add"} and member.default is None:
            values[member.name] = value_of(_added_to_nothing(changes["add"]))
        else:
            raise Gap(f"It changes the list `{member.name}` of a thing that it is still creating.")
    step = {"create": type.name, **({"set": values} if values else {})}
    return step, Result(step, f"new {type.name}", lambda: type)


def _added_to_nothing(added: Code) -> Code:
    """Returns the list that adding these to an empty one makes: without repeats and empty items."""
    items = added.apply("unique elements", added.type) if added.type.item else listed([added], added.type)
    return items if added.literal else items.apply("minus list", items.type, listed([NOTHING], TEXT))


def _change(place: Place, action: Table) -> Translated:
    properties = settings_of(action, "condition", "to_change", "type_to_change", "changes")
    is_user = action["type"] == "MakeChangeCurrentUser"
    target = Code("current user", thing(USER)) if is_user else _things(place, properties, "to_change")
    each = replace(place, this=Code("this", target.type.single))
    step: Step = {"change": target.text, **{key: {} for key in _ORDER}}
    for member, changes in _changes(each, target.type, properties.get("changes")):
        for key, value in changes.items():
            step[key][member.name] = value_of(value)
    step = {key: part for key, part in step.items() if part}
    result = Result(step, f"changed {target.type.single}", lambda: target.type)
    if len(step) == 1:  # it changes nothing, and only names its target
        step["let"], step["as"] = step.pop("change"), place.event.names.claim(f"the {target.type.single}")
    return step, result


def _changes(place: Place, type: ValueType, nodes: Json) -> list[tuple[Member, dict[str, Code]]]:
    """Returns each field with its value under `set`, `add` or `remove`."""
    fields: dict[str, tuple[Member, dict[str, Code]]] = {}
    for node in sequence(nodes):
        member = place.catalog.schema.member(type, word(known_keys(node, "key", "value", "action"), "key"))
        how = word(node, "action") if is_set(node.get("action")) else ""
        if how not in _CHANGES:
            raise Gap(f"The change `{how}` has no translation.")
        needed = member.usable.single if how in ("add", "remove") else member.usable
        value = NOTHING if how == "clear_list" else place.read(node.get("value"), needed, member.name)
        key, earlier = _CHANGES[how], fields.setdefault(member.name, (member, {}))[1]
        if any(_ORDER.index(other) > _ORDER.index(key) for other in earlier) or (key == "set" and earlier):
            raise Gap(f"It changes `{member.name}` twice, in an order that one step cannot keep. Use two steps.")
        if key in earlier:
            first, second = (each if each.type.item else listed([each], each.type) for each in (earlier[key], value))
            value = first.apply("merged with", member.usable, second)
        earlier[key] = value
    return list(fields.values())


def _delete(place: Place, action: Table) -> Translated:
    properties = settings_of(action, "condition", "to_delete", "type_to_delete")
    return {"delete": _things(place, properties, "to_delete").text}, None


def _things(place: Place, properties: Table, key: str) -> Code:
    if (things := place.require(properties, key)).type.single.kind is not Kind.THING:
        raise Gap(f"Its `{key}` is not a thing or a list of things.")
    return things


def _schedule(place: Place, action: Table) -> Translated:
    on_a_list = action["type"] == "ScheduleAPIEventOnList"
    more = ("data_source", "type_of_list", "interval") if on_a_list else ()
    properties = settings_of(action, "condition", "api_event", "date", _ARGUMENT, *more)
    event = place.catalog.event(word(properties, "api_event"), API)
    step: Step = {"schedule": event.name}
    if (due := place.require(properties, "date", DATE)) is not NOW:
        step["at"] = due.text
    if on_a_list:
        items = place.require(properties, "data_source")
        step["for_each"] = items.text
        if (gap := place.read(properties.get("interval"), NUMBER)) is not NOTHING and gap.literal != 0:
            step["interval"] = f"{gap.text}s" if gap.literal else value_of(gap)
        place = replace(place, this=Code("this", items.type.single))
    given = {
        key.removeprefix(_ARGUMENT).replace("^{p1}", "."): value
        for key, value in properties.items()
        if key.startswith(_ARGUMENT)
    }
    step |= _arguments(place, event, given)
    return step, Result(
        step, "scheduled runs" if on_a_list else "scheduled run", lambda: list_of(TEXT) if on_a_list else TEXT
    )


def _use(place: Place, action: Table) -> Translated:
    properties = settings_of(action, "condition", "custom_event", "arguments")
    event = place.catalog.event(word(properties, "custom_event"), CUSTOM)
    given = {word(node, "param_id"): node.get("arg_value") for node in sequence(properties.get("arguments"))}
    step = {"use": event.name, **_arguments(place, event, given)}
    return step, Result(step, f"{event.name} result", lambda: record({}), returns=event.returns)


def _arguments(place: Place, event: Event, given: Table) -> Step:
    """Returns a step's `with`. Like Bubble, it drops the arguments that an export keeps for removed parameters."""
    arguments = {}
    for id, member in event.parameters.items():
        if is_set(given.get(id)):
            arguments[member.name] = value_of(place.read(given[id], member.usable, member.name))
        elif member.name in event.required:
            arguments[member.name] = value_of(NOTHING)
    return {"with": arguments} if arguments else {}


def _cancel(place: Place, action: Table) -> Translated:
    runs = place.require(settings_of(action, "condition", "scheduled_id"), "scheduled_id")
    return {"cancel": runs.text}, None


def _email(place: Place, action: Table) -> Translated:
    keys = ("to", "cc", "bcc", "reply_to", "subject", "body")
    properties = settings_of(action, "condition", "sender_name", *keys)
    texts = {key: replace(place, allows_env=True).read(properties.get(key, ""), TEXT) for key in keys}
    if texts["to"] is NOTHING or texts["to"].literal == "":
        raise Gap("Its `to` is not set.")
    if re.search(r"\[/(b|i|u|url|img|color|size|h[1-4]|center|ul|ol)\]", texts["body"].text):
        raise Gap("Its body has Bubble's formatting codes. Write it as `html`.")
    if is_set(properties.get("sender_name")):
        place.catalog.report.note(place.event.name, "The sender's name comes from `settings.email.from`.", place.step)
    email = {key: value_of(text) for key, text in texts.items() if text is not NOTHING and text.literal != ""}
    return {"email": email}, None


def _terminate(place: Place, action: Table) -> Translated:
    values = {}
    for node in sequence(settings_of(action, "condition", "return_values").get("return_values")):
        member = place.event.returns.get(word(node, "return_id"))
        if member and is_set(node.get("return_value")):
            values[member.name] = place.read(node["return_value"], member.usable, member.name)
    return ending(values), None


def ending(values: dict[str, Code]) -> Step:
    """Returns the step that ends a workflow with these values."""
    return {"return": {key: value_of(value) for key, value in values.items()}} if values else {"stop": "yes"}


def reply(place: Place, action: Table) -> dict[str, Code]:
    """Returns the values of "Return data from API"."""
    if table(action.get("properties")).get("return_plain_text") in (True, "custom_content"):
        raise Gap("It answers with plain text, and the Workflow API always answers with JSON. Use `return`.")
    values = {}
    for node in sequence(settings_of(action, "condition", "parameters_actions", "text").get("parameters_actions")):
        key, value = word(node, "key"), place.read(node.get("content"), name=label(node, "key"))
        if place.catalog.secrets.are_in(key) or not key.isprintable():
            raise Gap("It returns a key that looks like a secret.")
        declared = place.catalog.shapes.type_of(word(node, "value"))
        is_list = value.type.item and not declared.item
        values[key] = value if is_list else fitted(value, declared)
    return values


_ACTIONS: dict[str, Callable[[Place, Table], Translated]] = {
    "NewThing": _create,
    **dict.fromkeys(("ChangeThing", "ChangeListOfThings", "MakeChangeCurrentUser"), _change),
    **dict.fromkeys(("DeleteThing", "DeleteListOfThings"), _delete),
    **dict.fromkeys(("ScheduleAPIEvent", "ScheduleAPIEventOnList"), _schedule),
    "CancelScheduledAPIEvent": _cancel,
    "TriggerCustomEvent": _use,
    "TerminateWorkflow": _terminate,
    "SendEmail": _email,
}
