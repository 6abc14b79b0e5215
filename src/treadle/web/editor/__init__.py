"""The editor: pages of the dashboard that change a draft of the app's YAML files.

`fields` makes forms from the grammar, and `sentences` what a closed step says. Every change is one of `edits`, after
which the page is drawn again. `pages/` has a module for each kind of page.
"""

from collections.abc import Callable, Mapping
from functools import partial

from starlette.responses import Response

from treadle.editing.drafts.draft import GoingLive
from treadle.web.dashboard.context import Refused, RequestContext
from treadle.web.dashboard.endpoint import Endpoint, Handler, Services
from treadle.web.dashboard.pages import files
from treadle.web.editor import edits
from treadle.web.editor.context import FILES, EditorContext, Workspace
from treadle.web.editor.pages import expressions, going_live, sections, trials, workflows

Pages = Mapping[str, Mapping[str, Callable[[EditorContext], Response]]]

_SLOW_PAGES: Pages = {
    "/editor/live": {"GET": going_live.show, "POST": going_live.perform},
    "/editor/preview": {"POST": expressions.show_value},
}
_PAGES: Pages = {
    "/editor": {"GET": sections.first},
    "/editor/edit": {"POST": edits.perform},
    "/editor/proposal": {"POST": sections.add_proposed},
    "/editor/assist": {"POST": expressions.assist},
    "/editor/try/{name:path}": {"GET": trials.show, "POST": trials.perform},
    "/editor/runs/{run}": {"GET": trials.open_step},
    "/editor/workflows/{name:path}": {"GET": workflows.show},
    "/editor/{section}": {"GET": sections.listing},
    "/editor/{section}/{name:path}": {"GET": sections.show},
}


def endpoints(services: Services) -> dict[str, Endpoint]:
    workspace = Workspace(services.backend.app)

    def answer(page: Callable[[EditorContext], Response], request: RequestContext) -> Response:
        try:
            return page(EditorContext(request, workspace))
        except GoingLive as error:  # by this status, the script knows to send typed text again
            raise Refused(423, str(error)) from None

    found = {"/editor/static/{name}": Endpoint(services, {"GET": partial(files.static, files=FILES)}, public=True)}
    for pages in _SLOW_PAGES, _PAGES:
        for path, methods in pages.items():
            handlers: dict[str, Handler] = {method: partial(answer, page) for method, page in methods.items()}
            found[path] = Endpoint(services, handlers, slow=pages is _SLOW_PAGES)
    return found
