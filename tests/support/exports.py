"""Builds the parts of a Bubble export, in the shape that Bubble writes them."""

import json
from copy import deepcopy

UNSET = {"type": "Empty"}


class Chain(dict):
    """An expression. `chain.plus(1)` and `chain.split_by(separator=",")` add a message, and `chain / "key"` a field."""

    def __truediv__(self, name):
        return self._then({"name": name})

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)

        def send(*argument, **properties):
            more = ({"args": argument[0]} if argument else {}) | ({"properties": properties} if properties else {})
            return self._then({"name": name, **more})

        return send

    def _then(self, message):
        longer = last = Chain(deepcopy(dict(self)))
        while "next" in last:
            last = last["next"]
        last["next"] = {"type": "Message", "is_slidable": False, **message}
        return longer


def source(type, /, **properties):
    return Chain({"type": type, **({"properties": properties} if properties else {})})


def numbered(*items):
    """With gaps, and in an order that is wrong unless the keys are sorted as numbers."""
    return dict(reversed([(str(place * 4), item) for place, item in enumerate(items)]))


def text(*entries):
    return Chain({"type": "TextExpression", "entries": numbered(*entries)})


def arbitrary(*entries):
    return source("ArbitraryText", arbitrary_text=text(*entries))


def given(name):
    return source("APIEventParameter", param_id=name, param_name=name)


def result(action_id):
    return source("PreviousStep", action_id=action_id)


def option(value):
    return source("OneOptionValue", option_set="option.state", option_value=value)


def where(key, constraint_type, value=UNSET):
    return {"key": key, "constraint_type": constraint_type, "value": value}


def advanced(value):
    return where("_advanced_search_constraint", UNSET, value)


def search(*constraints, **properties):
    return source("Search", type_to_find="custom.job", constraints=numbered(*constraints), **properties)


NOW = source("PageData", name="Current Date/Time")
THIS = source("InjectedValue")


def action(type, id="a", /, **properties):
    return {"type": type, "id": id, "properties": properties}


def change(key, value, how=UNSET):
    return {"key": key, "value": value, "action": how}


def new_task(id="a", /, condition=UNSET, **fields):
    values = numbered(*(change(key, value) for key, value in fields.items()))
    return action("NewThing", id, thing_type="custom.job", initial_values=values, condition=condition)


def schedule(name, id="a", /, condition=UNSET, date=NOW, **arguments):
    arguments = {f"_wf_param_{key}": value for key, value in arguments.items()}
    return action("ScheduleAPIEvent", id, api_event=f"id-{name}", date=date, condition=condition, **arguments)


def reply(condition=UNSET, **values):
    """Each value is a pair of its type and its expression."""
    entries = ({"key": key, "value": type, "content": content} for key, (type, content) in values.items())
    return action("APIReturnData", parameters_actions=numbered(*entries), condition=condition)


def event(type, name, actions, **properties):
    return {"type": type, "id": f"id-{name}", "properties": properties, "actions": numbered(*actions)}


def workflow(name, parameters, *actions, **properties):
    declared = [
        {
            "key": key,
            "value": type.removeprefix("list."),
            "is_list": type.startswith("list.") or UNSET,
            "optional": True,
        }
        for key, type in parameters.items()
    ]
    return event(
        "APIEvent", name, actions, wf_name=name, parameters=numbered(*declared), **{"expose": False, **properties}
    )


def field(display, value, **more):
    return {"display": display, "value": value, **more}


def export(*events, secure=None, **settings):
    task = {
        "name_text": field("Name", "text"),
        "rank_number": field("Rank", "number"),
        "done_boolean": field("Done?", "boolean", default_val=False),
        "tags_list_text": field("Tags", "list.text"),
        "due_date": field("Due", "date"),
        "state_option": field("State", "option.state", default_val="open"),
        "owner_user": field("Owner", "user"),
        "parts_list_custom_job": field("Parts", "list.custom.job"),
        "photo_image": field("Photo", "image"),
        "old_text": field("Old - deleted", "text", deleted=True),
    }
    attributes = {"rank": field("Rank", "number"), "next": field("Next", "option.state"), "code": field("Code", "text")}
    values = {
        "bB": {"display": "In review (2nd)", "db_value": "review", "sort_factor": 2, "rank": 7, "code": "no"},
        "bA": {"display": "Open", "db_value": "open", "sort_factor": 1, "rank": 5, "next": "review", "code": "12"},
        "bC": {"display": "Gone", "db_value": "gone", "sort_factor": 3, "deleted": True},
    }
    whole = {
        "user_types": {
            "job": {
                "display": "Task",
                "fields": task,
                "privacy_role": {"everyone": {"permissions": {"view_all": True}}},
            },
            "user": {"display": "User", "fields": {"last_custom_job": field("Last Task", "custom.job")}},
            "junk": {"display": "Junk", "fields": {}, "deleted": True},
        },
        "option_sets": {"state": {"display": "State", "attributes": attributes, "values": values}},
        "api": {f"key{place}": each for place, each in enumerate(events)},
        "settings": {
            "client_safe": {"exposes_wf_api": True, "exposes_get_api": True, **settings},
            "secure": secure or {},
        },
    }
    return json.loads(json.dumps(whole))


def parameters(private=(), **values):
    return {f"p-{key}": {"key": key, "value": value, "private": key in private} for key, value in values.items()}


def crm(url):
    """An API Connector API, with a call for each way of sending and of replying."""

    def described(call, *fields, below=None):
        def of(fields):
            return {
                "fields": {f"_api_c2_{path}": {"ret_btype": type, "path": path.split(".")} for path, type in fields}
            }

        root = f"api.apiconnector2.crm.{call}"
        return {"ret_value": root, "types": json.dumps({root: of(fields), f"{root}.people": of(below or ())})}

    body = '{"name": "Dear <name>", "note": <note>, "n": <n>, "on": <on>, "more": <more>, '
    body += '"fixed": ["12", 1.5, true, null]}'
    calls = {
        "add": {
            "name": "Add person",
            "method": "post",
            "url": f"{url}/v1/[team]/people?source=treadle%20test",
            "url_params": parameters(team="sample"),
            "headers": parameters(["X-Account"], **{"X-Account": "", "Content-Type": "application/json"}),
            "body": body,
            "body_params": parameters(name="", note="", n="", on="", more=""),
            **described("add", ("data.id", "text"), ("data.made", "date_unix"), ("unread", "number")),
        },
        "list": {
            "name": "List people",
            "method": "get",
            "url": f"{url}/v1/people",
            "params": parameters(q="sample"),
            **described("list", ("people", "list.api.apiconnector2.crm.list.people"), below=[("name", "text")]),
        },
        "drop": {
            "name": "Drop person",
            "method": "delete_method",
            "url": f"{url}/v1/people/1",
            "wrap_error": True,
            **described("drop", ("body.id", "text"), ("returned_an_error", "boolean"), ("error.status_code", "number")),
        },
        "form": {
            "name": "Send form",
            "method": "post",
            "url": f"{url}/form",
            "data_type": "text",
            "headers": parameters(**{"Content-Type": "application/x-www-form-urlencoded"}),
            "params": parameters(a="", b="2"),
        },
        "upload": {
            "name": "Upload",
            "method": "post",
            "url": url,
            "body_type": "form_data",
            "params": parameters(a=""),
        },
    }
    return {"crm": {"human": "CRM", "auth": "private_key_header", "token_param_name": "Authorization", "calls": calls}}
