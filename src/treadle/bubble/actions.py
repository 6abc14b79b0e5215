"""Bubble's actions as steps. Each function returns a step, and what later steps can read of it."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

from treadle.bubble import connector, emails
from treadle.bubble.code import NOTHING, Code, choice, fitted, listed
from treadle.bubble.events import API, CUSTOM, Event
from treadle.bubble.export import Json, Table, dig, flag, is_set, known_keys, label, sequence, settings_of, table, word
from treadle.bubble.expressions import NOW
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.place import Place, Result
from treadle.bubble.schema import Member
from treadle.bubble.writing import on_one_line, value_of, written_text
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
_ACCOUNTS = ("SendPasswordResetEmail", "LogIn", "LogOut", "SignUp", "SetTemporaryPassword", "SendMagicLink")


def translate(place: Place, action: Table) -> Translated:
    kind = word(action, "type")
    if kind.startswith(connector.PREFIX):
        result = connector.call(place, kind.removeprefix(connector.PREFIX), action)
        return result.step, result
    if kind in _ACTIONS:
        return _ACTIONS[kind](place, action)
    if kind in _ACCOUNTS:
        raise Gap(f"`{kind}` belongs to Bubble's login, and Treadle has no passwords or sessions.", Cause.LOGIN)
    if kind == "DeleteUploadedFile":
        raise Gap("It deletes a file from Bubble's storage, which Treadle cannot reach.", Cause.FILES)
    if re.match(r"[0-9]+x[0-9]+", kind):
        plugin = kind.partition("-")[0]
        raise Gap(f"It is an action of the plugin {plugin}, whose code is not in the export.", Cause.PLUGIN)
    raise Gap(f"The action `{kind}` has no translation.")


def result_type(place: Place, action: Json) -> ValueType | None:
    """Returns the type that an action returns, as far as it is known although the action is a gap."""
    properties = dig(action, "properties")
    with suppress(Gap):
        match label(action, "type"):
            case "NewThing":
                return place.catalog.schema.type_of(word(properties, "thing_type"))
            case "CreateUserAccount" | "MakeChangeCurrentUser":
                return thing(USER)
            case "ChangeThing" | "ChangeListOfThings":
                return _things(place, table(properties), "to_change").type
    return None


def _create(place: Place, action: Table) -> Translated:
    properties = settings_of(action, "condition", "thing_type", "initial_values")
    type = place.catalog.schema.type_of(word(properties, "thing_type"))
    values = {name: value_of(value) for name, value in _initial(place, type, properties.get("initial_values")).items()}
    step = {"create": type.name, **({"set": values} if values else {})}
    return step, Result(step, f"new {type.name}", lambda: type)


def _create_account(place: Place, action: Table) -> Translated:
    properties = settings_of(action, "condition", "email", "return_user_if_already_exists", "changes")
    email = place.require(properties, "email", TEXT).apply("trimmed", TEXT).apply("lowercase", TEXT)
    values = _initial(place, user := thing(USER), properties.get("changes"))
    step: Step = {"create": USER}
    if flag(properties, "return_user_if_already_exists"):
        step["match"] = on_one_line(["email"])
        found = Code(f"search for {USER}(email = {email.text}):first item", user)  # whose fields stay as they are
        is_new = found.compare("is", NOTHING)
        values = {name: choice(is_new, value, found.field(name, value.type)) for name, value in values.items()}
    else:
        place.catalog.schema.make_email_unique()
    place.infer("An account is a User with its email in lower case. It has no password, and cannot log in to Bubble.")
    step["set"] = {name: value_of(value) for name, value in {"email": email, **values}.items()}
    return step, Result(step, "account", lambda: user)


def _initial(place: Place, type: ValueType, nodes: Json) -> dict[str, Code]:
    """Returns the values of a new thing's fields."""
    values = {}
    for member, changes in _changes(place, type, nodes):
        if changes.keys() == {"set"}:
            values[member.name] = changes["set"]
        elif changes.keys() == {"add"} and member.default is None:
            values[member.name] = _added_to_nothing(changes["add"])
        else:
            raise Gap(f"It changes the list `{member.name}` of a thing that it is still creating.")
    return values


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
        field = label(known_keys(node, "key", "value", "action"), "key")
        is_gone = field not in place.catalog.schema.members.get(type.single.name, ())
        if is_gone and not is_set(node.get("value")):
            continue
        if field in place.catalog.schema.deleted.get(type.single.name, ()) and is_gone:
            place.note(f"It sets the deleted field `{field}`, which is passed over.")
            continue
        member = place.catalog.schema.member(type, word(node, "key"))
        how = word(node, "action") if is_set(node.get("action")) else ""
        if how not in _CHANGES:
            raise Gap(f"The change `{how}` has no translation.")
        needed = member.usable.single if how in ("add", "remove") else member.usable
        value = NOTHING if how == "clear_list" else place.read(node.get("value"), needed, member.name)
        key, earlier = _CHANGES[how], fields.setdefault(member.name, (member, {}))[1]
        if key == "set" and earlier:
            place.infer(f"It sets `{member.name}` after an earlier change of it, and the last value stands.")
            earlier.clear()
        if any(_ORDER.index(other) > _ORDER.index(key) for other in earlier):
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
    if (
        things := _expecting(place, properties, f"type_{key}").require(properties, key)
    ).type.single.kind is not Kind.THING:
        raise Gap(f"Its `{key}` is not a thing or a list of things.")
    return things


def _expecting(place: Place, properties: Table, key: str) -> Place:
    """Returns the place for a list whose items have the type that `key` names."""
    item = place.catalog.schema.types.get(label(properties, key))
    return replace(place, expected=item and list_of(item))


def _schedule(place: Place, action: Table) -> Translated:
    on_a_list = action["type"] == "ScheduleAPIEventOnList"
    more = ("data_source", "type_of_list", "interval") if on_a_list else ()
    properties = settings_of(action, "condition", "api_event", "date", _ARGUMENT, *more)
    event = place.catalog.event(word(properties, "api_event"), API)
    step: Step = {"schedule": event.name}
    if (due := place.require(properties, "date", DATE)) is not NOW:
        step["at"] = due.text
    if on_a_list:
        items = _expecting(place, properties, "type_of_list").require(properties, "data_source")
        if not items.type.item:
            items = choice(items.compare("is", NOTHING), listed([], items.type), listed([items], items.type))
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


def is_json_reply(action: Json) -> bool:
    """Returns whether it is a "Return data from API" with keys and values."""
    form = dig(action, "properties", "return_plain_text")
    return label(action, "type") == "APIReturnData" and not (is_set(form) and form)


def _text_reply(place: Place, action: Table) -> Translated:
    properties = settings_of(action, "condition", "return_plain_text", "text", "parameters_actions")
    if properties["return_plain_text"] is not True:
        raise Gap("It answers with a content type of its own. Write it as a `reply`.")
    return {"reply": {"text": written_text([place.read(properties.get("text"))])}}, None


def reply(place: Place, action: Table) -> dict[str, Code]:
    """Returns the values of "Return data from API"."""
    values = {}
    for node in sequence(settings_of(action, "condition", "parameters_actions", "text").get("parameters_actions")):
        key, value = word(node, "key"), place.read(node.get("content"), name=label(node, "key"))
        if place.catalog.secrets.are_in(key) or not key.isprintable():
            raise Gap("It returns a key that looks like a secret.", Cause.SECRET)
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
    "SendEmail": lambda place, action: (emails.email(place, action), None),
    "CreateUserAccount": _create_account,
    "APIReturnData": _text_reply,
}
