"""Every key of the app file. This one table drives the check of its structure, its JSON Schema and the editor."""

from dataclasses import replace

from treadle.definition.read import offers
from treadle.definition.read.forms import (
    AnyValue,
    BareExpression,
    Choice,
    Either,
    Form,
    Items,
    JsonSchema,
    Key,
    Keys,
    Names,
    Scalar,
    Steps,
    Text,
)

EXPRESSION, TEXT, VALUE, UNTYPED = BareExpression(), Text(), AnyValue(), AnyValue(untyped=True)
_FIXED = AnyValue(untyped=True, may_be_map=False)
FLAG, LINES = Choice(("yes", "no")), Text(lines=True)
TYPE, THING_TYPE = Scalar("text", "value type"), Scalar("Task", "type")
WORKFLOW_NAME, DURATION = Scalar("send_report", "workflow"), Scalar("30s", notation="duration")
DELAY, SECRET = Text(example="5s", notation="duration"), Text(example="${env API_SECRET}")
_NO_LIMIT = (("none", "No limit"),)
START, LIMITS = "start", "limits"  # the groups of a workflow's keys


def _one_or_more(form: Form, noun: str = "value") -> Form:
    return Either(form, Items(form, noun))


def _typed(what: str, keys: dict[str, Key]) -> Form:
    type_ = Key(TYPE, "text, number, date, interval, yes/no, file, a declared name, or a `list of` one.", required=True)
    return Either(TYPE, Keys(what, {"type": type_, "default": Key(VALUE, "The value where none is given."), **keys}))


def _step(
    kind: str,
    form: Form,
    meaning: str,
    keys: dict[str, Key] | None = None,
    *,
    group: str = "",
    phrase: str = "",
    label: str = "",
    title: str = "",
) -> tuple[str, Keys]:
    """Returns a kind of step. The editor's menu lists it under `group`, as its `phrase` with `label` for the value."""
    own = Key(form, meaning, required=True, group=group, phrase=phrase, label=label, title=title)
    common = {
        "only_when": Key(EXPRESSION, "The step is skipped unless this is yes.", usual=True),
        "as": Key(
            Scalar("task", declares=True),
            "A name for the step's result.",
            required=kind == "let",
            label="Name the result",
            phrase="and name it {}",
            common=True,
        ),
        "on_error": Key(
            Choice(("continue",), ("go on with the next step",)),
            "If the step fails, its changes are rolled back, the error is recorded, and the run goes on.",
            label="If it fails",
        ),
    }
    if kind not in ("let", "return", "stop", "fail", "wait", "reply"):
        undo = {
            "schedule": Key(WORKFLOW_NAME, "The workflow to run.", required=True, label="Workflow"),
            "with": _WITH,
            "only_when": Key(EXPRESSION, "The undo applies only if this is yes when the step ends."),
        }
        common["undo"] = Key(
            Keys("`undo`", undo),
            "A workflow that reverses this step, if the run is later cancelled or ends by `fail`.",
            label="Undo with",
        )
    return kind, Keys(f"the step `{kind}`", {kind: own, **(keys or {}), **common})


_FIELDS = Names(VALUE, "field", of="field")
_SET = Key(_FIELDS, "A value for each field.", usual=True)
_WITH = Key(Names(VALUE, "parameter", of="parameter"), "A value for each parameter.", label="Parameters", usual=True)
_HEADERS = Key(Names(TEXT, "header"), "A value for each header.", common=True)
_RATE = Key(
    Scalar("10/s", notation="rate"),
    "How many may start in a given time. They are evenly spaced.",
    common=True,
    group=LIMITS,
)
_CONCURRENCY = Key(
    Scalar("5"), "How many may be under way at once, counting all workers.", label="Most at once", group=LIMITS
)
_TIMEZONE = Key(
    Scalar("Europe/Berlin", "zone"),
    "The time zone of schedules, calendar arithmetic and dates as text, such as Europe/Berlin.",
    label="Time zone",
)
_MAX_FILES = Key(
    Scalar("25 MB", notation="size"),
    "The largest total size of its files.",
    label="Size limit for files",
    default="25 MB",
)
_SAFE_TO_REPEAT = Key(FLAG, "Whether to call again when it is not known if the call arrived, as after a crash.")

_CONTENT_TYPES = (
    ("application/xml", "XML"),
    ("text/csv", "CSV"),
    ("text/plain", "Plain text"),
    ("application/json", "JSON"),
)
_CHARSETS = (
    ("windows-1252", "Western European"),
    ("shift_jis", "Japanese"),
    ("gb18030", "Chinese"),
    ("utf-16", "UTF-16"),
)
_STATUSES = (("404", "Not found"), ("409", "Conflict"), ("422", "Not valid"), ("5xx", "Any error of the server"))
_ADDRESSES = _one_or_more(TEXT, "address")
_RETURNS = Either(TYPE, Names(TYPE, "field"))

EMAIL = Keys(
    "`email`",
    {
        "to": Key(_ADDRESSES, "One or more addresses.", required=True, phrase="to {}"),
        "cc": Key(_ADDRESSES, "Addresses that get a copy.", common=True),
        "bcc": Key(_ADDRESSES, "Addresses that get a hidden copy."),
        "reply_to": Key(_ADDRESSES, "Where replies go."),
        "subject": Key(TEXT, "The subject line.", usual=True),
        "body": Key(LINES, "The message as plain text.", usual=True),
        "html": Key(LINES, "The message as HTML. What is inserted is escaped.", label="HTML"),
        "attachments": Key(_one_or_more(TEXT, "file"), "Files, or their addresses.", common=True),
        "max_files": replace(_MAX_FILES, needs=("attachments",)),
    },
)

HTTP = Keys(
    "`http`",
    {
        "url": Key(
            TEXT,
            "The address; with `service`, what follows the service's address.",
            label="URL",
            usual=True,
            phrase="at {}",
        ),
        "method": Key(
            Choice(("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")),
            "The HTTP method. GET and HEAD send no body.",
            default="GET",
            usual=True,
            phrase="with {}",
        ),
        "service": Key(Scalar("crm", "service"), "One of the app's services.", phrase="through {}", common=True),
        "query": Key(Names(_one_or_more(TEXT)), "Values for the address, after its `?`. Empty ones are left out."),
        "headers": _HEADERS,
        "json": Key(UNTYPED, "Sent as JSON.", label="JSON body", common=True, applies=offers.can_take_a_body),
        "form": Key(
            Names(_one_or_more(TEXT)),
            "Sent as the fields of a web form. Empty values are left out.",
            label="Form body",
            applies=offers.can_take_a_body,
        ),
        "body": Key(
            LINES,
            "A body as it is written. What is inserted is escaped as its content type requires.",
            label="Text body",
            applies=offers.can_take_a_body,
        ),
        "multipart": Key(
            Names(_one_or_more(TEXT)),
            "A form body that can hold files.",
            label="Form with files",
            applies=offers.can_take_a_body,
        ),
        "content_type": Key(
            Scalar("application/xml", suggested=_CONTENT_TYPES), "The type of the body.", needs=("json", "form", "body")
        ),
        "max_files": replace(_MAX_FILES, needs=("multipart",)),
        "charset": Key(
            Scalar("windows-1252", suggested=_CHARSETS),
            "The character encoding of a reply that does not name its own.",
            default="UTF-8",
        ),
        "timeout": Key(DURATION, "How long the call may take.", default="30s"),
        "max_reply": Key(
            Scalar("10 MB", notation="size"),
            "A larger reply makes the call fail.",
            label="Size limit for the reply",
            default="10 MB",
        ),
        "accept": Key(
            _one_or_more(Scalar("404", suggested=_STATUSES), "status"),
            "HTTP statuses besides 2xx that do not make the step fail.",
            label="Accept a status",
        ),
        "returns": Key(_RETURNS, "The reply's type, or its fields, for later steps to read.", common=True),
        "safe_to_repeat": _SAFE_TO_REPEAT,
    },
)

_CREATE = {
    "for_each": Key(
        EXPRESSION, "A list: makes one thing for each item, `this`, in this run.", phrase="for each of {}", common=True
    ),
    "set": _SET,
    "match": Key(
        _one_or_more(Scalar("email", "field"), "field"),
        "If a thing has the same values in these fields, it is changed instead.",
        label="Change a match instead",
        phrase="or change the one with the same {}",
    ),
}
_CHANGE = {
    "set": _SET,
    "add": Key(_FIELDS, "An item or a list to add to each list field.", label="Add to a list", common=True),
    "remove": Key(
        _FIELDS, "An item or a list to remove from each list field.", label="Remove from a list", common=True
    ),
}
_SCHEDULE = {
    "for_each": Key(
        EXPRESSION,
        "A list: one run for each item, `this`.",
        phrase="for each of {}",
        common=True,
        applies=offers.without("key"),
    ),
    "batch": Key(
        Scalar("100"),
        "Each run gets up to this many items, as a list in `this`.",
        phrase="in batches of {}",
        needs=("for_each",),
    ),
    "interval": Key(DELAY, "The time from one run to the next.", phrase="every {}", needs=("for_each",)),
    "with": _WITH,
    "at": Key(
        EXPRESSION,
        "The date when the run is due.",
        label="At a date",
        phrase="at {}",
        common=True,
        applies=offers.without("after"),
    ),
    "after": Key(
        DELAY,
        "How long from now the run is due.",
        label="After a delay",
        phrase="after {}",
        common=True,
        applies=offers.without("at"),
    ),
    "key": Key(
        TEXT, "A name for the run. It replaces a waiting run that has the same key.", applies=offers.without("for_each")
    ),
    "detach": Key(
        FLAG,
        "The run starts a new job, which is counted, paused and cancelled apart from this one.",
        default="no",
        label="As its own job",
    ),
    "then": Key(
        Keys(
            "`then`",
            {"schedule": Key(WORKFLOW_NAME, "The workflow to run.", required=True, label="Workflow"), "with": _WITH},
        ),
        "A workflow to run once when the list or loop has ended. It can read `job's done`, `failed` and `results`.",
        label="When all have ended",
        common=True,
    ),
}
_PYTHON = {"with": _WITH, "safe_to_repeat": replace(_SAFE_TO_REPEAT, fits=offers.runs_a_call)}
_RECUR = {
    "for": Key(EXPRESSION, "The thing that each run is given.", required=True, phrase="for {}"),
    "every": Key(
        Choice(
            ("day", "week", "month", "quarter", "year", "none"),
            ("day", "week", "month", "quarter", "year", "none: stop repeating"),
        ),
        "How often it runs; none ends it.",
        required=True,
        phrase="every {}",
    ),
    "at": Key(EXPRESSION, "The date of the first run.", label="First run", phrase="from {}", common=True),
}

_WAIT = Keys(
    "`wait`",
    {
        "signal": Key(
            TEXT,
            "The key of the signal to wait for.",
            label="For a signal",
            usual=True,
            phrase="for the signal {}",
            applies=offers.without("after", "at"),
        ),
        "timeout": Key(
            DELAY,
            "The longest wait. The result's `timed_out` is then yes.",
            phrase="at most {}",
            needs=("signal",),
        ),
        "returns": Key(
            _RETURNS, "The fields of the signal's data, or a shape, for later steps to read.", needs=("signal",)
        ),
        "after": Key(
            DELAY,
            "How long to wait.",
            label="For a time",
            usual=True,
            phrase="for {}",
            applies=offers.without("signal", "at"),
        ),
        "at": Key(
            EXPRESSION,
            "The date to wait for.",
            label="Until a date",
            usual=True,
            phrase="until {}",
            applies=offers.without("signal", "after"),
        ),
    },
)

_REPLY = Keys(
    "`reply`",
    {
        "text": Key(TEXT, "A body of plain text.", usual=True, applies=offers.without("json")),
        "json": Key(UNTYPED, "Sent as JSON.", label="JSON", common=True, applies=offers.without("text")),
        "status": Key(TEXT, "The HTTP status.", default="200"),
    },
)

_STEPS = [
    _step(
        "create",
        THING_TYPE,
        "Adds a thing to your data, or one for each item of a list.",
        _CREATE,
        group="Data",
        phrase="Create a new {}",
        label="thing",
    ),
    _step(
        "let", EXPRESSION, "Names a value, for later steps to use.", group="Flow", phrase="Work out {}", label="a value"
    ),
    _step(
        "change",
        EXPRESSION,
        "Changes a thing, or each of a list; `this` is the thing.",
        _CHANGE,
        group="Data",
        phrase="Make changes to {}",
        label="a thing",
    ),
    _step(
        "delete", EXPRESSION, "Deletes a thing or a list of things.", group="Data", phrase="Delete {}", label="a thing"
    ),
    _step("copy", EXPRESSION, "Copies a thing or a list of things.", group="Data", phrase="Copy {}", label="a thing"),
    _step(
        "schedule",
        WORKFLOW_NAME,
        "Schedules a run of a workflow, or one for each item of a list.",
        _SCHEDULE,
        group="Workflows",
        phrase="Schedule {}",
        label="a workflow",
    ),
    _step(
        "cancel",
        EXPRESSION,
        "Cancels a run by its id, or a list of them.",
        group="Workflows",
        phrase="Cancel {}",
        label="a scheduled run",
    ),
    _step(
        "cancel_key",
        TEXT,
        "Cancels the waiting run that was scheduled with this key.",
        group="Workflows",
        phrase="Cancel the run with the key {}",
        title="Cancel the run with a key",
        label="a key",
    ),
    _step(
        "recur",
        replace(WORKFLOW_NAME, takes_a_thing=True),
        "Runs a workflow for one thing every day, week, month, quarter or year.",
        _RECUR,
        group="Workflows",
        phrase="Repeat {}",
        label="a workflow",
    ),
    _step(
        "wait",
        _WAIT,
        "Saves what is done so far, and waits for a time, a date or a signal.",
        group="Flow",
        phrase="Wait",
    ),
    _step(
        "signal",
        TEXT,
        "Wakes a run that waits for the signal with this key.",
        {"data": Key(UNTYPED, "What the waiting run receives, as JSON.", common=True)},
        group="Flow",
        phrase="Send the signal {}",
        title="Send a signal",
        label="a signal",
    ),
    _step(
        "use",
        replace(WORKFLOW_NAME, is_other=True),
        "Runs another workflow as a part of this run, and returns its result.",
        {"with": _WITH},
        group="Workflows",
        phrase="Run the steps of {}",
        label="a workflow",
    ),
    _step(
        "email",
        EMAIL,
        "Sends an email, as text or HTML, with any attachments.",
        group="Outside",
        phrase="Send an email",
    ),
    _step(
        "http",
        HTTP,
        "Sends a request to another service, and reads its reply.",
        {"safe_to_repeat": _SAFE_TO_REPEAT},
        group="Outside",
        phrase="Call an API",
    ),
    _step(
        "python",
        Scalar("fetch_page", "function"),
        "Runs a Python function, and returns its result.",
        _PYTHON,
        group="Outside",
        phrase="Run {} in Python",
        label="a function",
    ),
    _step(
        "reply",
        _REPLY,
        "Gives the whole HTTP reply to the request that started the run. Later steps run.",
        group="Outside",
        phrase="Reply to the caller",
    ),
    _step("return", Names(UNTYPED), "Returns named values, and ends the workflow.", group="Flow", phrase="Return data"),
    _step(
        "stop",
        Choice(("yes",)),
        "Ends this run as done, and skips its later steps.",
        group="Flow",
        phrase="End this workflow",
    ),
    _step(
        "fail",
        TEXT,
        "Ends the run in failure, with a message.",
        group="Flow",
        phrase="Fail with {}",
        label="a message",
    ),
]

PARAMETERS = Names(
    _typed("a parameter", {"optional": Key(FLAG, "Whether it may be left out.", default="no")}),
    "parameter",
    declares=True,
)

_RETRY = Keys(
    "`retry`",
    {
        "attempts": Key(Scalar("10"), "The most tries of one call.", default="10"),
        "backoff": Key(
            DURATION, "The wait before the second try. It doubles after each try.", label="First wait", default="1s"
        ),
        "max_backoff": Key(DURATION, "The longest wait.", label="Longest wait", default="1h"),
    },
)

_SIGNATURE = Keys(
    "`signature`",
    {
        "header": Key(
            Scalar("X-Signature"), "The header that holds the signature, an HMAC of the body.", required=True
        ),
        "secret": Key(SECRET, "The shared secret, as `${env NAME}`.", required=True),
        "algorithm": Key(
            Choice(("sha1", "sha256", "sha512")),
            "The hash function that the sender signs with.",
            default="sha256",
            applies=offers.has_a_free_format,
        ),
        "format": Key(
            Choice(("hex", "base64", "stripe", "slack", "standard")), "How the sender signs.", default="hex", usual=True
        ),
        "prefix": Key(
            Scalar("sha256="), "What stands before the signature in the header.", applies=offers.has_a_free_format
        ),
    },
)
_SHARED_KEY = Keys(
    "`key`",
    {
        "parameter": Key(
            Scalar("token"),
            "The name under which the key is sent, in the query or the body.",
            usual=True,
            applies=offers.without("header"),
        ),
        "header": Key(Scalar("X-Api-Key"), "The header that holds the key.", applies=offers.without("parameter")),
        "secret": Key(SECRET, "The key, as `${env NAME}`.", required=True),
    },
)
_WEBHOOK = Keys(
    "`webhook`",
    {
        "body": Key(
            Scalar("event", "parameter"),
            "The parameter that gets the whole body: a shape, a list or text.",
            common=True,
            fits=offers.gets_a_body,
        ),
        "headers": Key(
            Names(Scalar("X-Request-Id"), "parameter"),
            "Parameters that take their values from headers, each with its header's name.",
        ),
        "signature": Key(
            _SIGNATURE, "A request without this signature is refused.", common=True, fits=offers.can_be_signed
        ),
        "key": Key(
            _SHARED_KEY,
            "A request without this key is refused. Beside `signature`, only a GET needs it.",
            fits=offers.can_have_a_key,
        ),
    },
)

WORKFLOW = Keys(
    "a workflow",
    {
        "steps": Key(Items(Steps(dict(_STEPS))), "What it does, in order.", required=True),
        "parameters": Key(
            PARAMETERS,
            "The values that each run is given, with their types.",
            usual=True,
            applies=offers.without("trigger"),
            group=START,
        ),
        "max_loops": Key(
            Scalar("1000", suggested=_NO_LIMIT),
            "The most runs of a loop in which it schedules itself, or `none`.",
            label="Most loops",
            common=True,
            group=LIMITS,
        ),
        "budget": Key(Scalar("5000"), "Its job is held once it has used this many workload units.", group=LIMITS),
        "retry": Key(
            Either(Scalar("10"), _RETRY),
            "The most tries of one outside call, and the waits between them.",
            label="Most tries",
            common=True,
            group=LIMITS,
        ),
        "rate": _RATE,
        "concurrency": _CONCURRENCY,
        "per": Key(
            EXPRESSION,
            "`rate` and `concurrency` apply separately to each value of this, such as a customer.",
            needs=("rate", "concurrency"),
            label="Apart for each",
            group=LIMITS,
        ),
        "once_per": Key(
            EXPRESSION,
            "Only one job starts for each value of this, such as an order's id. A repeat does nothing.",
            group=LIMITS,
        ),
        "queue": Key(
            Scalar("heavy"), "Only workers that take this queue perform its runs.", group=LIMITS, default="default"
        ),
        "priority": Key(Scalar("10"), "From -100 to 100. Higher goes first.", group=LIMITS, default="0"),
        "cron": Key(
            Scalar("0 9 * * *", notation="cron"),
            "When it starts by itself.",
            common=True,
            applies=offers.without("trigger"),
            label="On a schedule",
            phrase="{}",
            group=START,
        ),
        "timezone": replace(_TIMEZONE, usual_with="cron", group=START),
        "overlap": Key(
            Choice(("wait", "skip", "allow"), ("wait for it", "skip this time", "run beside it")),
            "What happens if it is due while its last job has not ended.",
            label="If still running",
            default="wait",
            needs=("cron",),
            group=START,
        ),
        "catch_up": Key(
            Choice(("one", "all", "none"), ("run once", "run for each", "skip them")),
            "What happens about the times that were missed while no worker was running.",
            label="If times were missed",
            default="one",
            needs=("cron",),
            group=START,
        ),
        "trigger": Key(
            THING_TYPE,
            "Runs whenever a thing of this type is made, changed or deleted.",
            label="When data changes",
            common=True,
            applies=offers.can_be_a_trigger,
            phrase="when any {} changes",
            group=START,
        ),
        "expose": Key(
            Choice(("token", "public"), ("with a token", "public: anyone")),
            "Who may start it through the Workflow API.",
            label="Through the API",
            common=True,
            applies=offers.without("trigger"),
            phrase="through the API ({})",
            group=START,
        ),
        "method": Key(
            _one_or_more(Choice(("POST", "GET"))),
            "The HTTP methods that may start it.",
            default="POST",
            needs=("expose",),
            group=START,
        ),
        "respond": Key(
            Choice(("early",), ("at once",)),
            "The API replies without waiting for the first run.",
            applies=offers.never_replies,
            needs=("expose",),
            group=START,
        ),
        "not_run": Key(
            Scalar("200", suggested=(("200", "OK"), ("400", "Bad request"))),
            "The HTTP status of the reply when `only_when` is no.",
            label="Status if not run",
            default="400",
            needs=("expose",),
            group=START,
        ),
        "webhook": Key(
            _WEBHOOK,
            "For another service's requests: reads their body and headers, and checks a signature or key.",
            common=True,
            needs=("expose",),
            group=START,
        ),
        "only_when": Key(
            EXPRESSION, "A run does nothing unless this is yes.", usual_with="trigger", common=True, group=START
        ),
    },
)

_EMAIL_SETTINGS = Keys(
    "`settings.email`",
    {
        "from": Key(TEXT, "The sender's address.", usual=True),
        "server": Key(
            Choice(("outbox",)), "Writes email to .treadle/outbox/ where TREADLE_SMTP_URL is not set.", usual=True
        ),
        "alerts": Key(_ADDRESSES, "Who gets emails about failed and held jobs, grouped by cause.", usual=True),
    },
)
_API_SETTINGS = Keys(
    "`settings.api`",
    {
        "origins": Key(
            _one_or_more(Scalar("https://example.com"), "site"),
            "Sites whose pages may call the APIs (CORS).",
            usual=True,
        ),
        "max_body": Key(Scalar("5 MB", notation="size"), "The largest request body.", default="5 MB"),
        "max_wait": Key(DURATION, "The longest that a reply waits for its first run.", default="25s"),
        "public_rate": Key(
            Scalar("20/s", notation="rate"), "How often one IP address may call without a token.", default="20/s"
        ),
    },
)
_SETTINGS = Keys(
    "`settings`",
    {
        "timezone": replace(_TIMEZONE, default="UTC", usual=True),
        "max_depth": Key(
            Scalar("10", suggested=_NO_LIMIT),
            "Stops a runaway: how many runs may schedule one another in a row before the next is held, or `none`.",
            default="10",
            usual=True,
        ),
        "email": Key(_EMAIL_SETTINGS, "How email is sent.", usual=True),
        "allow_hosts": Key(
            _one_or_more(Scalar("10.0.0.5"), "host"),
            "Hosts on a private network that may be called even when the URL comes from data.",
            usual=True,
        ),
        "data_api": Key(
            _one_or_more(THING_TYPE, "type"), "The types that the Data API serves.", label="Data API", usual=True
        ),
        "api": Key(_API_SETTINGS, "Limits and CORS for `treadle serve`.", label="API", usual=True),
    },
)
_FIELD = _typed(
    "a field",
    {
        "index": Key(FLAG, "Makes searches by this field fast.", default="no", applies=offers.is_not_a_list),
        "unique": Key(FLAG, "No two things may have the same value.", default="no", applies=offers.is_not_a_list),
    },
)
_OAUTH2 = Keys(
    "`oauth2`",
    {
        "token_url": Key(TEXT, "The address that issues tokens.", required=True, label="Token URL"),
        "client_id": Key(TEXT, "The id that the service gave your app.", required=True, label="Client ID"),
        "client_secret": Key(SECRET, "The secret that goes with that id, as `${env NAME}`.", usual=True),
        "refresh_token": Key(
            SECRET, "Only to act for a user who has agreed: the first refresh token, as `${env NAME}`.", usual=True
        ),
        "scope": Key(_one_or_more(TEXT, "scope"), "The scopes to ask for."),
        "client_auth": Key(
            Choice(("basic", "body")),
            "Whether the id and secret are sent in a Basic header or in the body.",
            default="basic",
        ),
    },
)
_SERVICE = Keys(
    "a service",
    {
        "url": Key(TEXT, "The address that its calls start with.", required=True, label="URL"),
        "headers": replace(_HEADERS, meaning="Sent with each of its calls.", usual=True),
        "oauth2": Key(_OAUTH2, "Gets and renews an access token for its calls.", label="OAuth 2", common=True),
        "rate": _RATE,
        "concurrency": _CONCURRENCY,
    },
)
_ATTRIBUTES = Names(_FIXED, "attribute", declares=True)
_OPTION_SET = Either(Items(TEXT, "option", declares=True), Names(_ATTRIBUTES, "option", declares=True))

APP = Keys(
    "an app",
    {
        "workflows": Key(
            Names(WORKFLOW, "workflow", declares=True), "Background tasks, each with its parameters and steps."
        ),
        "types": Key(
            Names(Names(_FIELD, "field", declares=True), "data type", declares=True),
            "Each type of thing, with its fields.",
            label="Data types",
        ),
        "options": Key(
            Names(_OPTION_SET, "option set", declares=True),
            "Fixed sets of choices. Each option can have attributes.",
            label="Option sets",
        ),
        "shapes": Key(
            Names(Names(TYPE, "field", declares=True), "shape", declares=True),
            "The fields of a JSON object, such as an API's reply or a webhook's body.",
        ),
        "constants": Key(
            Names(_FIXED, "constant", declares=True),
            "Values that every workflow can read, and that are not secret. `TREADLE_CONSTANT_<NAME>` overrides one.",
        ),
        "services": Key(Names(_SERVICE, "service", declares=True), "Outside APIs, each named once."),
        "settings": Key(_SETTINGS, "What holds for the whole app."),
    },
)

# What only Python declares, and so what a stored app has and an app file does not.
_BODY = Keys(
    "a function",
    {
        "kind": Key(Choice(("call", "transaction", "flow")), "Its decorator.", required=True),
        "signature": Key(Scalar("9f2c"), "A hash of its annotations.", required=True),
        "returns": Key(TYPE, "Its result's type."),
        "defaults": Key(Scalar('{"count": 1}'), "Its parameters' defaults, as JSON."),
        "texts": Key(Scalar('{"`tags`": "JSON"}'), "What each text among its arguments stands for, as JSON."),
        "safe_to_repeat": _SAFE_TO_REPEAT,
        "timeout": Key(DURATION, "How long a call may take."),
        "parallel": Key(FLAG, "Whether it may use the application's tables beside other functions."),
        "process": Key(FLAG, "Whether its body runs in a child process."),
    },
)
_OPTIONS = {key: spec for key, spec in WORKFLOW.keys.items() if key != "steps"}
ANY_WORKFLOW = Either(WORKFLOW, Keys("a function", _OPTIONS | {"function": Key(_BODY, "What it runs.")}), "function")
ANY_APP = Keys("an app", {**APP.keys, "workflows": Key(Names(ANY_WORKFLOW), "Workflows and functions.")})


def json_schema() -> JsonSchema:
    """Returns the app file's structure, for editors."""
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Treadle app", **APP.schema()}
