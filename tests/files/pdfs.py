"""Makes small PDFs. A page is a list of (x, y, text) or (x, y, text, size), with y from the top."""

from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

WIDTH, HEIGHT = 600, 800
SCAN = "a picture of the whole page"
LOGO = "a small picture"


def lines(text, x=72, y=120, step=12):
    """One item for each line of `text`. An empty line leaves a gap."""
    return [(x, y + step * i, line) for i, line in enumerate(text.split("\n")) if line]


def write_pdf(path, *pages, turns=0, rotate=0, crop=None, font="Helvetica", **options):
    """`turns` draws the text turned anticlockwise, and `rotate` sets the page's /Rotate."""
    size = (HEIGHT, WIDTH) if turns % 2 else (WIDTH, HEIGHT)
    # ReportLab swaps the sides of a page that has a /Rotate of 90 or 270.
    canvas = Canvas(str(path), pagesize=size[::-1] if rotate % 180 else size, **options)
    for page in pages:
        canvas.setPageRotation(rotate)
        if crop:
            canvas.setCropBox(crop)
        canvas.translate(*[(0, 0), (HEIGHT, 0), (WIDTH, HEIGHT), (0, WIDTH)][turns])
        canvas.rotate(90 * turns)
        for item in page:
            if item in (SCAN, LOGO):
                sides = (WIDTH, HEIGHT) if item == SCAN else (80, 40)
                picture = Image.linear_gradient("L").resize((8, 8))
                canvas.drawImage(ImageReader(picture), 0, 0, *sides)
            elif callable(item):
                item(canvas)
            else:
                x, y, text, points = (*item, 10)[:4]
                canvas.setFont(font, points)
                canvas.drawString(x, HEIGHT - y, text)
        canvas.showPage()
    canvas.save()
    return path


LEFT = """The supplier shall deliver the goods to the
buyer within thirty days of each order, and
shall bear the cost of their carriage. The
buyer may reject any goods that arrive late"""
RIGHT = """or that do not match the order, and need
not pay for them. Title passes to the buyer
when the goods are accepted at its works."""
TWO_COLUMNS = lines(LEFT) + lines(RIGHT, x=320)
TWO_COLUMNS_TEXT = f"{LEFT} {RIGHT}".replace("\n", " ")
