"""A Word document as Markdown, by way of HTML."""

import io
import zipfile
from pathlib import Path

import mammoth
from lxml import etree

from towpath.harness.knowledge.formats.html import from_html
from towpath.harness.knowledge.formats.reading import MAX_NESTING_LEVELS, TOO_DEEP, Content, FormatError

MAX_UNPACKED_BYTES = 30_000_000  # of its XML; pictures are never unpacked
MAX_PARTS = 10_000

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # the container of .doc files, and of any Office file with a password
_STYLES = "p[style-name='Title'] => h1:fresh"
_IS_HIDDEN = "*[local-name()='rPr']/*[local-name()='vanish'][not(@*[.='0' or .='false' or .='off'])]"


def read_docx(path: Path) -> Content:
    with path.open("rb") as file:
        if file.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:
            raise FormatError("it is encrypted, or a .doc file with a new name; save it as .docx with no password")
        try:
            with zipfile.ZipFile(file) as archive:
                visible = _visible(archive)
            page = mammoth.convert_to_html(
                visible,
                style_map=_STYLES,
                include_embedded_style_map=False,
                external_file_access=False,
                convert_image=mammoth.images.img_element(lambda _: {}),
            )
        except FormatError:
            raise
        except Exception:  # a malformed part surfaces as whatever error it happens to cause
            raise FormatError("it is damaged, or not a Word document; open it and save it as .docx again") from None
    return from_html(page.value) if page.value else Content("")


def _visible(archive: zipfile.ZipFile) -> io.BytesIO:
    """The archive's XML without hidden text, which Mammoth would keep."""
    parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
    if len(archive.infolist()) > MAX_PARTS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise FormatError(f"it unpacks to over {MAX_UNPACKED_BYTES // 1_000_000} MB or {MAX_PARTS:,} parts; split it")
    trees = {part.filename: _parse(archive, part) for part in parts if not part.filename.startswith("customXml/")}
    styles = f"/*/*[local-name()='style'][{_IS_HIDDEN}]/@*[local-name()='styleId']"
    hidden_styles = {str(name) for tree in trees.values() for name in tree.xpath(styles)}
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as visible:
        for name, tree in trees.items():
            hidden = tree.xpath(f"//*[local-name()='r'][{_IS_HIDDEN}]")
            hidden += [
                use.getparent().getparent()
                for use in tree.iter("{*}rStyle", "{*}pStyle")
                if hidden_styles.intersection(use.attrib.values())
            ]
            for element in hidden:  # only its text goes: a run may also open or close a field
                for text in element.iter("{*}t"):
                    text.text = ""
            visible.writestr(name, etree.tostring(tree))
    copy.seek(0)
    return copy


def _parse(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> etree._ElementTree:
    if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without a bound
        raise zipfile.BadZipFile
    with archive.open(part) as packed:
        source = io.BytesIO(packed.read(part.file_size))
    depth = 0
    events = etree.iterparse(source, events=("start", "end"), resolve_entities=False, no_network=True)
    for event, _ in events:
        depth += 1 if event == "start" else -1
        if depth > MAX_NESTING_LEVELS:
            raise FormatError(TOO_DEEP)
    tree = events.root.getroottree()
    if tree.docinfo.doctype:  # Word writes none, and its entities could expand without a bound
        raise zipfile.BadZipFile
    return tree
