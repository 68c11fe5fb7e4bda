"""Recognises the words of scanned pages with Tesseract, and caches them for the user alone."""

import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...utils.atomic import atomic_write
from ...utils.processes import usable_cores
from ..cache import cache_folder
from .document import MAX_PAGES, UnreadableError, check_limit

logger = logging.getLogger(__name__)

DPI = 300
MAX_PIXELS = 40_000_000  # A larger page is read at a lower resolution.
PAGE_SECONDS = 180
INSTALL_ADVICE = (
    "To read it, run `pip install 'hier_select[ocr]'` and install Tesseract, as with "
    "`apt install tesseract-ocr` or `brew install tesseract`."
)
# Tesseract's mean confidence in a page's words, from 0 to 100.
GOOD_CONFIDENCE = 70
_MIN_CONFIDENCE = 50  # Below this, the words are noise from a picture or from turned text.

_CACHE_VERSION = 1
_MAX_SKEW = 15  # In degrees.
_BLANK_INK_SHARE = 0.002
_TESSERACT_NAMES = {"zho": "chi_sim+chi_tra", "nob": "nor", "nno": "nor", "tgl": "fil"}

Pixels = NDArray[np.uint8]  # A grey picture.
# A word's text, left, right, baseline and type size.
Word = tuple[str, float, float, float, float]

_failures: dict[str, str] = {}  # Training reads a file several times, and must not wait each time.


class Recognised(NamedTuple):
    """The words of a page, by line, in points from its centre once it is upright. y grows down.

    Attributes:
        angle: The degrees by which the page was turned anticlockwise to make it upright.
        failure: Why the page could not be read, if it could not.
    """

    lines: Sequence[Sequence[Word]] = ()
    angle: float = 0
    confidence: float = 100
    failure: str | None = None


def is_installed() -> bool:
    """Return whether the extra `ocr` and the Tesseract program are there."""
    return bool(shutil.which("tesseract") and find_spec("PIL") and find_spec("langcodes"))


@cache
def _installed_languages() -> list[str]:
    command = ["tesseract", "--list-langs"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split("\n")


def _tesseract_language(language: str) -> str:
    """Return Tesseract's name for an ISO 639 code, if it has that language's data."""
    from langcodes import Language

    try:
        code = Language.get(language).to_alpha3()
    except (LookupError, ValueError):
        raise UnreadableError(f"{language!r} is not a language code such as en or de.") from None
    names = _TESSERACT_NAMES.get(code, code).split("+")
    if re.search("tw|hk|hant", language.lower()):
        names.reverse()  # Traditional Chinese comes first.
    if installed := [name for name in names if name in _installed_languages()]:
        return "+".join(installed)
    raise UnreadableError(
        f"Tesseract has no data for the language {language!r}. Install it, as with `apt install "
        f"tesseract-ocr-{names[0].replace('_', '-')}` or `brew install tesseract-lang`."
    )


def picture_pages(path: Path) -> list[bytes]:
    """Return a PDF of one page for each frame of a PNG, JPEG or TIFF file."""
    if not is_installed():
        raise UnreadableError(f"It is a picture, so it needs OCR. {INSTALL_ADVICE}")
    from PIL import Image, ImageOps

    pages = []
    try:
        with Image.open(path, formats=("PNG", "JPEG", "TIFF")) as file:
            # The further frames of a JPEG or PNG file are previews or an animation.
            count = getattr(file, "n_frames", 1) if file.format == "TIFF" else 1
            check_limit(count, MAX_PAGES, "pages")
            for number in range(count):
                file.seek(number)
                across, down = map(float, file.info.get("dpi", (0, 0)))
                if not 100 <= across <= 2400 or not down >= 50:  # Cameras and screens say 72 or 96.
                    across = down = max(150, max(file.size) / 11.7)
                frame = ImageOps.exif_transpose(file)
                if frame.mode.startswith("I"):  # Pillow would clip 16 bits to 8.
                    values = np.asarray(frame, np.float32)
                    frame = Image.fromarray((values * 255 / max(values.max(), 1)).astype(np.uint8))
                elif frame.has_transparency_data:
                    white = Image.new("RGBA", frame.size, "white")
                    frame = Image.alpha_composite(white, frame.convert("RGBA"))
                if frame.mode not in ("1", "L"):
                    frame = frame.convert("RGB")
                options = {} if frame.mode == "1" else {"quality": 92}
                frame.save(page := BytesIO(), "PDF", dpi=(across, down), **options)
                pages.append(page.getvalue())
    except Image.DecompressionBombError as error:
        raise UnreadableError(f"It is too large. {error}") from None
    except (OSError, ValueError, EOFError, SyntaxError, TypeError) as error:
        if getattr(error, "errno", None):
            raise
        raise UnreadableError("It is damaged, or it is not a PNG, JPEG or TIFF file.") from None
    return pages


def _line_angle(ink: NDArray[np.bool_]) -> float:
    """Return the angle at which the ink falls into the sharpest lines, near 0 or 90 degrees."""
    ys, xs = np.nonzero(ink)
    chosen = np.random.default_rng(0).permutation(len(ys))[:30_000]
    ys, xs = ys[chosen], xs[chosen]

    def sharpness(angle: float) -> float:
        rows = (ys * np.cos(np.radians(angle)) - xs * np.sin(np.radians(angle))) / 4
        return float(np.square(np.diff(np.bincount((rows - rows.min()).astype(int)))).sum())

    skews = np.arange(-_MAX_SKEW, _MAX_SKEW + 0.1, 0.5)
    coarse = max([0, *skews, *(skews + 90)], key=sharpness)
    return round(float(max(coarse + np.array([0, *np.arange(-0.4, 0.45, 0.05)]), key=sharpness)), 2)


def _parse_hocr(path: Path, centre: Sequence[float], scale: float) -> Recognised:
    """Read Tesseract's hOCR, given the pixels a point. Without a word, the confidence is -1."""
    from lxml import etree

    def properties(element: etree._Element) -> dict[str, list[float]]:
        pairs = re.findall(r"(\w+) ([-\d. e]+)", element.get("title"))
        return {key: list(map(float, numbers.split())) for key, numbers in pairs}

    parser = etree.XMLParser(resolve_entities=False, no_network=True, recover=True)
    lines, confidences = [], []
    for line in etree.fromstring(path.read_bytes(), parser).iterfind(".//{*}p/{*}span"):
        own, words = properties(line), []
        for element in line:
            text, word = "".join(element.itertext()).strip(), properties(element)
            is_upright = "baseline" in own and "textangle" not in own
            confidences += [word["x_wconf"][0] * is_upright] * len(text)
            if text and is_upright:
                (left, _, right, _), (slope, offset) = word["bbox"], own["baseline"]
                y = own["bbox"][3] + offset + slope * (left - own["bbox"][0])
                sizes = left - centre[0], right - centre[0], y - centre[1], own["x_size"][0]
                a, b, c, d = (round(size / scale, 2) for size in sizes)
                words.append((text, a, b, c, d))
        lines += [words] * bool(words)
    return Recognised(lines, confidence=fmean(confidences) if confidences else -1)


def _recognise(pixels: Pixels, scale: float, language: str) -> Recognised:
    """Straighten a page and read it. Try the other quarter turns while the result is poor."""
    from PIL import Image

    paper = int(np.median(pixels[::8, ::8]))
    ink = (pixels < paper - 40) | (pixels > min(paper + 80, 255))
    if not ink.any():
        return Recognised()
    picture, first = Image.fromarray(pixels), _line_angle(ink)
    deadline, best = time.monotonic() + PAGE_SECONDS, Recognised(confidence=0)
    # Files, since a worker that forks meanwhile would hold a pipe open. The folder is private.
    with TemporaryDirectory() as folder:
        source, output = Path(folder, "page.pgm"), Path(folder, "page.hocr")
        for angle in (first, first + 180, first - 90, first + 90):
            turned = picture.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=paper)
            turned.save(source)
            options = ["-l", language, "--dpi", f"{72 * scale:.0f}", "-c", "tessedit_create_hocr=1"]
            subprocess.run(
                ["tesseract", source, output.with_suffix(""), *options],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"OMP_THREAD_LIMIT": "1"},  # A page a core is faster.
                timeout=deadline - time.monotonic(),
                check=True,
            )
            found = _parse_hocr(output, [side / 2 for side in turned.size], scale)
            if found.confidence > best.confidence:
                best = found._replace(angle=angle)
            if best.confidence >= GOOD_CONFIDENCE or found.confidence < 0:
                break  # Turned text gives wrong words, so a page without any has no text.
    if best.confidence >= _MIN_CONFIDENCE:
        return best
    is_blank = ink.mean() < _BLANK_INK_SHARE and len(best.lines) < 2
    return Recognised() if is_blank else Recognised(failure="OCR found no legible text.")


@cache
def _free_cores() -> threading.Semaphore:
    """Return the semaphore that the pages of all files share."""
    return threading.Semaphore(usable_cores())


def _cached(key: str) -> Recognised | None:
    if key in _failures:
        return Recognised(failure=_failures[key])
    with suppress(OSError, ValueError, TypeError):
        return Recognised(*json.loads((cache_folder("ocr") / f"{key}.json").read_bytes()))
    return None


def _read_page(key: str, draw: Callable[[], tuple[Pixels, float]], language: str) -> Recognised:
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError):  # OCR also works where no cache can be written.
            # Other processes, such as a launcher's ranks, wait for this one's result.
            stack.enter_context(FileLock(cache_folder("ocr") / f"{key}.lock", mode=0o600))
        if page := _cached(key):
            return page
        try:
            with _free_cores():
                page = _recognise(*draw(), language)
        except subprocess.TimeoutExpired:
            _failures[key] = f"OCR took over its limit of {PAGE_SECONDS} seconds for a page."
            return Recognised(failure=_failures[key])
        except (subprocess.CalledProcessError, UnreadableError) as error:
            return Recognised(failure=f"OCR failed with code {getattr(error, 'returncode', 1)}.")
        with suppress(OSError), atomic_write(cache_folder("ocr") / f"{key}.json") as staged:
            staged.touch(0o600)
            staged.write_text(json.dumps(page))
        return page


def _in_threads(jobs: dict[int, Callable[[], Recognised]]) -> Iterator[tuple[int, Recognised]]:
    """Run the jobs on every core. Few are queued, so that an interrupt soon ends the work."""
    running: deque[tuple[int, Future[Recognised]]] = deque()
    cores = usable_cores()
    pool = ThreadPoolExecutor(cores)
    try:
        for count, (number, job) in enumerate(jobs.items(), 1):
            running.append((number, pool.submit(job)))
            while len(running) > (2 * cores if count < len(jobs) else 0):
                yield running[0][0], running.popleft()[1].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def recognise_pages(
    path: Path, numbers: Sequence[int], draw: Callable[[int], tuple[Pixels, float]], language: str
) -> dict[int, Recognised]:
    """Read some pages of a file with OCR, or take them from the cache.

    Args:
        path: The file, whose content is the key of the cache.
        numbers: The pages, from 0.
        draw: Returns a page's picture, and its pixels a point. It is called from several threads.
        language: An ISO 639 code.
    """
    from tqdm import tqdm

    try:
        if not is_installed():
            raise UnreadableError(INSTALL_ADVICE)
        name = _tesseract_language(language)
    except UnreadableError as error:
        return dict.fromkeys(numbers, Recognised(failure=str(error)))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    keys = {number: f"{digest}-{number + 1}-{name}-{_CACHE_VERSION}" for number in numbers}
    pages = {number: page for number, key in keys.items() if (page := _cached(key))}
    jobs: dict[int, Callable[[], Recognised]] = {
        number: partial(_read_page, key, partial(draw, number), name)
        for number, key in keys.items()
        if number not in pages
    }
    if jobs:
        logger.info("Pages of %s to read with OCR: %d.", path, len(jobs))
        done = _in_threads(jobs)
        pages.update(tqdm(done, "OCR", len(jobs), leave=False, unit=" pages", disable=None))
    return dict(sorted(pages.items()))
