"""Recognises pages whose content is a picture and not text."""

import pypdfium2
from pypdfium2 import raw

from .fragments import Fragment, Page

_MIN_IMAGE_SHARE = 0.3  # Of the page's area. A logo or a signature covers less.
_MIN_OUTLINE_SEGMENTS = 2000  # Text that was converted to curves has at least this many.
_MAX_STAMP_CHARACTERS = 80  # In the middle of the page.
_MAX_TOTAL_CHARACTERS = 400  # With the stamps at the top and bottom.
_STAMP_MARGIN = 0.12  # The share of the page's height, at the top and at the bottom.


def _has_only_stamps(page: Page) -> bool:
    middle = [f for f in page.fragments if not page.in_margin(f.bottom, _STAMP_MARGIN)]
    total = _length(page.fragments) + _length(page.turned)
    return total <= _MAX_TOTAL_CHARACTERS and _length(middle) <= _MAX_STAMP_CHARACTERS


def _length(fragments: list[Fragment]) -> int:
    return sum(len(fragment.text) for fragment in fragments)


def _area_on_page(image: pypdfium2.PdfObject) -> float:
    """An image is a unit square, scaled by its own matrix and those of the forms around it."""
    area = 1.0
    while image is not None:
        matrix = image.get_matrix()
        area *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
        image = image.container
    return area


def is_scan(pdf_page: pypdfium2.PdfPage, page: Page) -> bool:
    if not _has_only_stamps(page):
        return False
    image_area, segments = 0.0, 0
    for item in pdf_page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH]):
        if item.type == raw.FPDF_PAGEOBJ_IMAGE:
            image_area += _area_on_page(item)
        else:
            segments += raw.FPDFPath_CountSegments(item.raw)
    width, height = pdf_page.get_size()
    return image_area >= _MIN_IMAGE_SHARE * width * height or segments >= _MIN_OUTLINE_SEGMENTS
