"""The `review` command: opens a project, starts its learner, and serves the page."""

import logging
import os
import secrets
import sys
import threading
import webbrowser
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

from .. import web as http
from ..errors import InputError
from ..storage.folders import locked
from .api import Api
from .fitting import Fitter, load_given_model
from .importing import import_data
from .learner import THREAD_NAME, Learner
from .project import Project
from .server import review_app
from .settings import Settings
from .store import FILE, PRIVATE, Store

logger = logging.getLogger(__name__)

TOKEN_FILE = ".token"
# A request needs Python's lock many times, and by default waits 5 ms for a refit each time.
_SWITCH_SECONDS = 0.0005


def _check_folders(folder: Path, data: str | None) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--project must be a folder, and {folder} is a file.")
    if data is None and not (folder / FILE).exists():
        raise InputError(f"{folder} is not a project yet. Say which data to review.")
    if data and folder.resolve().is_relative_to(Path(data).resolve()):
        raise InputError(f"Put --project outside {data}, or its files would be read as documents.")


@contextmanager
def open_project(
    folder: Path,
    data: str | None = None,
    labels: Sequence[str] = (),
    model: str | None = None,
    questions: Sequence[str] = (),
    flags: Mapping[str, str] | None = None,
) -> Iterator[Learner]:
    """Open a project and lock it against other processes. Its learner is not started."""
    _check_folders(folder, data)
    flags = dict(flags or {})
    device = flags.pop("training.device", None)  # It is for this start only.
    with locked(folder, "--project"), closing(Store(folder)) as store:
        settings = Settings.read(store).updated(data, model, questions, flags)
        given = load_given_model(settings.model, device) if settings.model else None
        import_data(store, settings, labels, given)
        project = Project(store)
        yield Learner(project, Fitter(project.settings, folder, given, device))


def _token(folder: Path) -> str:
    """Return the project's token. It is kept, so that an open page can save after a restart."""
    if token := os.environ.get(http.TOKEN_VARIABLE):
        return token
    file = folder / TOKEN_FILE
    if not (file.exists() and file.stat().st_size):
        file.touch(PRIVATE)
        file.write_text(secrets.token_urlsafe(), "ascii")
    return file.read_text("ascii")


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """Filter the log, in which each refit would repeat the messages of `train`."""
    return record.threadName != THREAD_NAME or record.levelno >= logging.ERROR


def review(
    data: str | None,
    project: str,
    labels: Sequence[str],
    model: str | None,
    questions: Sequence[str],
    no_browser: bool,
    host: str,
    port: int,
    flags: Mapping[str, str],
) -> None:
    folder = Path(project)
    if len(labels) == 1:  # They were typed as one list.
        labels = labels[0].strip("[]").split(",")
    names = [name.strip() for name in labels if name.strip()]
    with (
        open_project(folder, data, names, model, questions, flags) as learner,
        http.listen(host, port) as listener,
    ):
        token = _token(folder)
        address = f"{http.url_of(listener)}/?{urlencode({'token': token})}"

        def start() -> None:
            logger.info("Reviewing at %s", address)
            logger.info("Each decision is saved at once. Ctrl-C stops the server.")
            for handler in logging.getLogger("hier_select").handlers:
                handler.addFilter(_is_worth_showing)
            sys.setswitchinterval(_SWITCH_SECONDS)
            learner.start()
            if not no_browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

        http.run(review_app(Api(learner, folder), token, listener), listener, start)
        learner.stop()
