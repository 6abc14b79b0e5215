"""Error replies shaped like those of real APIs. Each takes a number, and differs by it only in what does not matter."""

import json

NAMES = ("ann", "Bo", "Zoë", "dee")


def stripe(code, message, **more):
    return lambda n: (
        402,
        {
            "error": {
                "charge": f"ch_3Nk{'ABCD'[n]}qZ", "code": code, **more, "message": message, "type": "card_error",
                "payment_method": {"id": f"pm_{n}", "type": ("card", "link")[n % 2], "billing": {"name": NAMES[n]}},
                "request_log_url": f"https://dashboard.example/logs/req_{'wxyz'[n]}AbC",
            }
        },
    )  # fmt: skip


def twilio(code, message):
    return lambda n: (400, {"code": code, "message": message.format(f"+1555000{n}"), "more_info": "…", "status": 400})


def sendgrid(field, message):
    return lambda n: (400, {"errors": [{"message": message, "field": field.format(n), "help": None}]})


def github(field, code, message=None):
    error = {"resource": "Issue", "field": field, "code": code}
    return lambda n: (
        422,
        {"message": "Validation Failed", "errors": [error | {"message": message, "value": NAMES[n]}], "status": "422"},
    )


def aws(code):
    return lambda n: (
        403,
        f'<?xml version="1.0"?>\n<Error><Code>{code}</Code><Message>Not for {NAMES[n]}.</Message><Key>{NAMES[n]}</Key>'
        f"<RequestId>{'QWER'[n] * 16}</RequestId></Error>".encode(),
    )


def google(message, *reasons):
    def reply(n):
        details = [
            {"@type": "type.example/ErrorInfo", "reason": each, "metadata": {"who": NAMES[n]}} for each in reasons
        ]
        error = {"code": 400, "message": message.format(n), "status": "INVALID_ARGUMENT", "details": details}
        return 400, {"error": error}

    return reply


def shopify(errors):
    return lambda n: (422, {"errors": errors})


def fixed(status, body):
    return lambda n: (status, body)


def xero(message):
    def reply(n):
        element = {"Name": f"{NAMES[n]} Ltd", "ValidationErrors": [{"Message": message}]}
        return 400, {"ErrorNumber": 10, "Type": "ValidationException", "Message": "Not valid", "Elements": [element]}

    return reply


def zendesk(field, code):
    details = {field: [{"description": "It is no good", "error": code}]}
    return fixed(422, {"error": "RecordInvalid", "description": "Record validation errors", "details": details})


def bubble(code):
    return lambda n: (400, {"statusCode": 400, "body": {"status": code, "message": f"Bad thing 17x{n}"}})


def zoho(code):
    return lambda n: (400, {"data": [{"code": code, "details": {"id": str(n)}, "message": "bad", "status": "error"}]})


def proxy(status, title):
    return lambda n: (
        status,
        f"<!DOCTYPE html><html><head><title>{status} {title}</title></head><body><h1>{title}</h1>"
        f"<p>Served in {('Oslo', 'Lima', 'Pune', 'Cork')[n]}. "
        f"Ray ID: <code>{'abcd'[n] * 8}</code></p></body></html>".encode(),
    )


def late_code(code):
    """Its code comes after all that an error quotes."""
    return lambda n: (409, json.dumps({"echo": f"{NAMES[n]} " * 200, "error": {"code": code}}).encode())


REPLIES = {
    "stripe declined": stripe("card_declined", "The bank said no.", decline_code="generic_decline"),
    "stripe no funds": stripe("card_declined", "The bank said no.", decline_code="insufficient_funds"),
    "stripe expired": stripe("expired_card", "That card is out of date."),
    "twilio number": twilio(21211, "The number {} is no good."),
    "twilio opted out": twilio(21610, "The number {} is no good."),
    "sendgrid to": sendgrid("personalizations.{}.to.0.email", "That is no address."),
    "sendgrid from": sendgrid("from.email", "That is no address."),
    "github title": github("title", "missing_field"),
    "github label": github("label", "missing_field"),
    "github exists": github("label", "already_exists"),
    "github custom": github("base", "custom", "It is open already"),
    "github other custom": github("base", "custom", "It has no commits"),
    "aws denied": aws("AccessDenied"),
    "aws signature": aws("SignatureDoesNotMatch"),
    "google key": google("Key {} is no good.", "API_KEY_INVALID"),
    "google range": google("Cannot read the range Sheet{}!A1"),
    "google value": google("The value at 'rows[{}]' is wrong"),
    "shopify taken": shopify({"email": ["is in use"]}),
    "shopify invalid": shopify({"email": ["is not valid"]}),
    "shopify phone": shopify({"phone": ["is in use"]}),
    "shopify no title": shopify({"title": ["can't be blank"]}),
    "shopify long title": shopify({"title": ["is too long"]}),
    "django type": fixed(400, {"type": ["This field is required."]}),
    "django status": fixed(400, {"status": ["This field is required."], "name": ["It is too long."]}),
    "nest email": fixed(400, {"statusCode": 400, "message": ["email must be an email"], "error": "Bad Request"}),
    "nest age": fixed(400, {"statusCode": 400, "message": ["age must be a number"], "error": "Bad Request"}),
    "telegram chat": fixed(400, {"ok": False, "error_code": 400, "description": "Bad Request: chat not found"}),
    "telegram long": fixed(400, {"ok": False, "error_code": 400, "description": "Bad Request: text is too long"}),
    "jira missing": fixed(400, {"errorMessages": ["There is no such issue"], "errors": {}}),
    "jira closed": fixed(400, {"errorMessages": ["The issue is closed"], "errors": {}}),
    "dropbox missing": fixed(409, {"error": {".tag": "path", "path": {".tag": "not_found"}}}),
    "dropbox folder": fixed(409, {"error": {".tag": "path", "path": {".tag": "not_file"}}}),
    "xero email": xero("The address must be valid."),
    "xero account": xero("There is no such account."),
    "zendesk taken": zendesk("email", "DuplicateValue"),
    "zendesk blank": zendesk("email", "BlankValue"),
    "zendesk no name": zendesk("name", "BlankValue"),
    "bubble missing": bubble("MISSING_DATA"),
    "bubble invalid": bubble("INVALID_DATA"),
    "zoho duplicate": zoho("DUPLICATE_DATA"),
    "zoho invalid": zoho("INVALID_DATA"),
    "proxy 502": proxy(502, "Bad Gateway"),
    "proxy 504": proxy(504, "Gateway Time-out"),
    "request id": lambda n: (400, {"error": "bad thing", "request_id": "abcd"[n] * 6}),
    "request id in text": lambda n: (400, f"Refused. Request ID: {'abcd'[n] * 6}".encode()),
    "oauth grant": lambda n: (400, {"error": "invalid_grant", "error_description": f"Not for {NAMES[n]}"}),
    "oauth client": lambda n: (400, {"error": "invalid_client", "error_description": f"Not for {NAMES[n]}"}),
    "code 402": lambda n: (400, {"error": f"code 402 for order {n}"}),
    "code 404": lambda n: (400, {"error": f"code 404 for order {n}"}),
    "bare 402": lambda n: (402, b""),
    "bare 404": lambda n: (404, b""),
    "late a": late_code("locked"),
    "late b": late_code("stale"),
}
