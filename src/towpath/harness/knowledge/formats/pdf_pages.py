"""The process that reads one PDF: its bytes on standard input, its text or a cause as JSON on standard output."""

import ctypes
import json
import math
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import closing, suppress

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from towpath.harness.knowledge.formats.pdf import MAX_MEMORY_BYTES, MAX_PAGES
from towpath.harness.knowledge.formats.pdf_layout import BREAK_HYPHEN, Line, as_markdown
from towpath.harness.knowledge.formats.reading import MAX_DOCUMENT_BYTES, TOO_MUCH_TEXT, FormatError

MAX_UNMAPPED_SHARE = 0.3  # of the characters; formulas and symbols account for a few

_LINE = re.compile(rf"\S[^\r\n{BREAK_HYPHEN}]*{BREAK_HYPHEN}?")  # PDFium puts no line break after such a hyphen
_CONTROL = re.compile("[\x00-\x1f]")


def pdf_text(data: bytes) -> str:
    try:
        with pdfium.PdfDocument(data) as document:
            pages = _pages(document)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise FormatError("it is encrypted; save a copy with no password") from None
        raise FormatError("it is damaged, or not a PDF; export or download it again") from None
    return as_markdown(pages)


def _pages(document: pdfium.PdfDocument) -> list[list[Line]]:
    if len(document) > MAX_PAGES:
        raise FormatError(f"it has over {MAX_PAGES:,} pages; split it")
    pages, chars, scanned, unmapped = [], 0, 0, 0
    for page in document:
        with closing(page), closing(page.get_textpage()) as text:
            if (chars := chars + text.count_chars()) > MAX_DOCUMENT_BYTES:
                raise FormatError(TOO_MUCH_TEXT)
            pages.append(list(_lines(text)))
            unmapped += sum(raw.FPDFText_HasUnicodeMapError(text.raw, at) == 1 for at in range(text.count_chars()))
            scanned += not pages[-1] and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    if scanned * 2 > len(pages) or not any(pages):
        raise FormatError("all or most of its pages have no text, as in a scan; run it through OCR first")
    if unmapped > chars * MAX_UNMAPPED_SHARE:
        raise FormatError("its fonts do not say which letters they draw; export it again, or run it through OCR")
    return pages


def _lines(text: pdfium.PdfTextPage) -> Iterator[Line]:
    codes = (raw.FPDFText_GetUnicode(text.raw, at) for at in range(text.count_chars()))
    chars = "".join(chr(code) if code <= sys.maxunicode else " " for code in codes).replace("\x02", BREAK_HYPHEN)
    for line in _LINE.finditer(chars):
        first, last = line.start(), line.start() + len(line[0].rstrip()) - 1
        (left, baseline), (right, _) = _origin(text, first), _origin(text, last)
        words = line[0].encode("utf-16", "surrogatepass").decode("utf-16", "ignore")  # it gives halves of pairs
        if words := " ".join(_CONTROL.sub(" ", words).split()):
            size = min(_size(text, first), _size(text, last))  # a large initial makes no heading
            yield Line(words, size, baseline, right - left)


def _origin(text: pdfium.PdfTextPage, at: int) -> tuple[float, float]:
    x, y = ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetCharOrigin(text.raw, at, x, y)
    return x.value, y.value


def _size(text: pdfium.PdfTextPage, at: int) -> float:
    """Some writers set every font to one point, and scale it."""
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text.raw, at, matrix)
    return round(float(raw.FPDFText_GetFontSize(text.raw, at)) * math.hypot(matrix.c, matrix.d), 1)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    try:
        result = {"text": pdf_text(sys.stdin.buffer.read())}
    except FormatError as error:
        result = {"cause": error.cause}
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
