"""The step `reply`. Its job keeps the reply, and a server sends it once it has been committed."""

from functools import partial

from treadle.definition import model
from treadle.engine.execute.context import RunContext
from treadle.errors import RunFailure
from treadle.outside.payloads import encode_json
from treadle.outside.request import json_data
from treadle.store.records import HttpReply, Job
from treadle.values.types import Value


def reply(context: RunContext, action: model.Reply) -> Value:
    status = action.status.evaluate(context) if action.status else 200
    if why := action.why_not(status, has_body=action.has_body):
        raise RunFailure(why)
    if action.json is None:
        body = (action.text and action.text.evaluate(context)) or ""
    else:
        schema = context.unit.deployment.definition.schema
        body = encode_json(json_data(action.json, lambda each: each.evaluate(context), schema))
    give(context, HttpReply(int(status), str(body), action.json is not None))
    return {"status": float(status), "body": body or None}


def give(context: RunContext, reply: HttpReply) -> None:
    if context.run.id == context.job.first_run:
        context.effects.append(partial(_keep, context.job, reply))


def _keep(job: Job, reply: HttpReply) -> None:
    job.reply = job.reply or reply
