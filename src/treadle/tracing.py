"""OpenTelemetry, for a program that has set a tracer provider. Nothing here imports it before the program has."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import Context
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.context import Context as Parent
    from opentelemetry.trace import Span

HEADER = "traceparent"

_API = "opentelemetry.trace"


def is_on() -> bool:
    if _API not in sys.modules:
        return False
    trace = _trace()
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def current() -> str | None:
    """Returns the `traceparent` of the current span, if that is sampled."""
    if _API not in sys.modules:
        return None
    span = current_span()
    return traceparent(span) if span.get_span_context().trace_flags.sampled and is_on() else None


def traceparent(span: Span) -> str | None:
    """Returns a span's context as W3C's header has it."""
    ids = span.get_span_context()
    return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}" if ids.is_valid else None


@contextmanager
def continuing(header: str | None) -> Iterator[None]:
    """Makes the span of a `traceparent` the current one. Call it only while tracing is on."""
    from opentelemetry import context

    token = context.attach(_parent(header))
    try:
        yield
    finally:
        context.detach(token)


@contextmanager
def inside(span: Span) -> Iterator[None]:
    """Makes a span the current one. It records no exception, since one may hold a secret."""
    from opentelemetry import trace

    with trace.use_span(span, record_exception=False, set_status_on_exception=False):
        yield


def new_context() -> Context:
    """Returns context variables that are empty, but for the current span."""
    variables = Context()
    if _API in sys.modules and (span := current_span()) is not _trace().INVALID_SPAN:
        from opentelemetry import context, trace

        variables.run(context.attach, trace.set_span_in_context(span, context.Context()))
    return variables


def consumer_span(name: str, attributes: Mapping[str, str | int], parent: str | None, link: str | None) -> Span:
    """Starts a span, in a new trace if it has no parent."""
    from opentelemetry import trace

    links = [trace.Link(trace.get_current_span(_parent(link)).get_span_context())] if link else []
    return trace.get_tracer("treadle").start_span(name, _parent(parent), trace.SpanKind.CONSUMER, attributes, links)


def client_span(name: str, attributes: Mapping[str, str | int], parent: str | None) -> Span:
    from opentelemetry import trace

    return trace.get_tracer("treadle").start_span(name, _parent(parent), trace.SpanKind.CLIENT, attributes)


def current_span() -> Span:
    span: Span = _trace().get_current_span()
    return span


def mark_failed(span: Span, kind: str, reason: str | None = None) -> None:
    from opentelemetry import trace

    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR, reason)


def flush() -> None:
    """Exports the spans that have ended, for a process that may be killed."""
    from opentelemetry import trace

    if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):  # the SDK's, and not the API's
        force_flush()


@cache
def _trace() -> ModuleType:
    """Returns the API, in less time than an import statement. Another thread may still be importing it."""
    return import_module(_API)


def _parent(header: str | None) -> Parent:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().extract({HEADER: header} if header else {})
