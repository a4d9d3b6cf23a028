import io
import zipfile
import zlib
from datetime import UTC, datetime

import pytest

from towpath.harness.knowledge.chunks import Chunker
from towpath.harness.knowledge.files import SourceDocument, Unreadable, read_documents, read_rows
from towpath.harness.knowledge.formats import docx, pdf
from towpath.harness.knowledge.formats.dates import milliseconds
from towpath.harness.knowledge.formats.pdf_layout import BREAK_HYPHEN, Line, as_markdown
from towpath.harness.knowledge.formats.reading import FormatError


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_documents([tmp_path / name], tmp_path))

    return read


def ms(*moment):
    return int(datetime(*moment, tzinfo=UTC).timestamp() * 1000)


def pdf_file(*pages, trailer=""):
    """Each page is a content stream. PDFium rebuilds the table of offsets that is left out."""
    kids = " ".join(f"{3 + 2 * at} 0 R" for at in range(len(pages)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>".encode()]
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for at, page in enumerate(pages):
        packed = zlib.compress(page.encode())
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {4 + 2 * at} 0 R{font}>>".encode())
        objects.append(b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(packed), packed))
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % (number, item) for number, item in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + f"trailer\n<</Root 1 0 R{trailer}>>\n%%EOF".encode()


def drawn(*lines):
    return "\n".join(f"BT /F 1 Tf {size} 0 0 {size} 50 {height} Tm ({text}) Tj ET" for size, height, text in lines)


def docx_file(body, styles="", prolog=""):
    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", f"{prolog}<w:document {space}><w:body>{body}</w:body></w:document>")
        archive.writestr("word/styles.xml", f"<w:styles {space}>{styles}</w:styles>")
    return packed.getvalue()


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


@pytest.mark.parametrize(
    ("moment", "spellings"),
    [
        (
            (2027, 3, 25),
            "2027-03-25|2027/3/25|20270325|25/03/2027|3/25/2027|25.03.2027|25-Mar-2027|Thursday, March 25th, 2027",
        ),
        ((2027, 9, 9), "09/09/2027|9 Sept 2027|1820448000|1820448000000"),
        ((2027, 3, 25, 13, 5), "2027-03-25T14:05+01:00|2027-03-25 13:05:00 UTC|3/25/2027 1:05 PM|2027-03-25t13:05z"),
    ],
)
def test_a_date_with_one_reading_is_read(moment, spellings):
    assert {milliseconds("date", text) for text in spellings.split("|")} == {ms(*moment)}


@pytest.mark.parametrize("text", ["01/02/2027", "01.02.2027", "25/03/27", "46471", "March 2027", "2027-02-30", True])
def test_a_date_is_never_guessed(text):
    with pytest.raises(FormatError, match="YYYY-MM-DD"):
        milliseconds("date", text)


def test_a_list_is_refused_as_a_date_without_being_spelled_out():
    class Aliases(list):
        def __repr__(self):
            pytest.fail("a few lines of YAML can make a list of billions")

    with pytest.raises(FormatError, match="YYYY-MM-DD"):
        milliseconds("date", Aliases())


def test_a_gap_is_no_date_but_the_epoch_is_one():
    assert [milliseconds("date", text) for text in (None, "", float("nan"), "N/A", "1970-01-01")] == [0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", "---\nEffective-From: 2027-01-02\neffective_until: 25 March 2027\n---\nText."),
        ("a.md", "---\neffective_from: 2027-01-02\neffective_until: 2027-03-25\n...\nText."),
        ("a.md", "+++\neffective_from = 2027-01-02\neffective_until = 2027-03-25T00:00:00Z\n+++\nText."),
        ("a.jsonl", '{"ID": 1, "text": "Text.", "effectiveFrom": "2027-01-02", "effective_until": "2027-03-25"}'),
        ("a.csv", "id,text,Effective From,EFFECTIVE_UNTIL\n1,Text.,2027-01-02,25/03/2027"),
    ],
)
def test_dates_come_from_front_matter_fields_and_columns(read, name, content):
    [document] = read(name, content)
    assert (document.effective_from, document.effective_until) == (ms(2027, 1, 2), ms(2027, 3, 25))
    assert document.text == "Text."


def test_an_example_is_titled_by_its_request(read):
    [from_json] = read("a.jsonl", '{"id": "e1", "request": "Who are you?", "reply": "A clerk."}')
    assert from_json == SourceDocument("e1", "A clerk.", "Who are you?")
    first, second, problem = read("a.csv", "Request,Reply\nWho are you?,A clerk.\nWhy?,I don't know.\nWhen?,\n")
    assert (first.title, first.text) == ("Who are you?", "A clerk.")
    assert first.id != second.id
    assert (problem.line, "needs both" in problem.cause) == (4, True)


@pytest.mark.parametrize(
    "content",
    [
        'id,text\n1,"Tea, hot"\n2,"Caf\u00e9\nopen"\n',
        '\ufeffsep=;\r\n ID ;Text\r\n1.0;Tea, hot\r\n;\r\n2.0;"Cafe\u0301\r\nopen"',
        'Menu, by day\n\ntext\tid\tnote\t\nTea,\u00a0hot\t1\t\t\n\n"Caf\u00e9 \nopen"\t2\tx\t\n',
        'id| text\n1| Tea, hot\nid| text\n2| "Caf\u00e9\nopen"\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, tmp_path, content):
    expected = [("1", "Tea, hot"), ("2", "Caf\u00e9\nopen")]
    assert [(document.id, document.text) for document in read("a.CSV", content)] == expected
    assert [(row["id"], row["text"]) for row in read_rows(tmp_path / "a.CSV", ("id", "text"))] == expected


def test_rows_can_be_read_with_their_offsets_intact(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"id": 1, "text": " e\\u0301"}')
    assert [row["text"] for row in read_rows(path, ("id", "text"), verbatim=True)] == [" e\u0301"]


@pytest.mark.parametrize(
    "content",
    [
        "kind;price\ntext;1,5\nrope;2,5\n",
        "Prices;\nExported:;today\n;\nkind;price\nrope;2,5\ntext;1,5\n",
        ',kind,price\n0,rope,"2,5"\n1,text,"1,5"\n',
    ],
)
def test_other_tables_become_named_lines_with_ids_that_outlast_sorting(read, content):
    clean = read("stock.csv", "kind\tprice\nrope\t2,5\ntext\t1,5\n")
    assert [document.text for document in clean] == ["kind: rope\nprice: 2,5", "kind: text\nprice: 1,5"]
    assert set(read("stock.csv", content)) == set(clean)


def test_a_row_that_happens_to_hold_id_and_text_is_not_the_header(read):
    rows = read("schema.csv", "column,type\nage,int\nid,text\nname,text\n")
    assert [row.text.split()[1] for row in rows] == ["age", "id", "name"]


def test_two_tables_may_use_the_same_keys(read):
    [boat], [lock] = read("boats.csv", "id,name\n1,Otter"), read("locks.csv", "id,name\n1,Top")
    assert (boat.id, lock.id) == ("boats.csv#1", "locks.csv#1")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"2,secret, more,2027-01-01", "more cells"),
        (b"secret", "fewer cells"),
        (b'2,"secret" more,', "quote"),
        (b"2,secret\xe9,", "not UTF-8"),
        (b"1.23457E+15,secret,", "scientific"),
        (b"2,secret,01/02/2027", "ambiguous"),
    ],
)
def test_a_bad_row_of_a_table_is_named_by_line_and_the_rest_load(read, row, cause):
    first, problem, last = read("a.csv", b'id,text,effective_from\n1,"A\nB"\n' + row + b"\n3,C,")
    assert (first.id, problem.line, problem.id, last.id) == ("1", 4, "", "3")
    assert cause in problem.cause
    assert "secret" not in problem.cause


def test_a_page_gives_what_its_reader_sees(read):
    [page] = read(
        "a.html",
        """<html><head><meta charset="windows-1252"><title>Locks</title><style>p {}</style></head><body>
        <nav>Home</nav><header>Site</header><main><h2>Fees <a href="#fees">¶</a></h2><script>alert(1)</script>
        <p>A <b>café</b> <a href="x.html">pass</a> covers 10<sup>3</sup> m.<!-- note --><span hidden>One</span></p>
        <p style="color: red; DISPLAY: none">Two</p><p># not a heading</p><ol start="3"><li>Stop<li>Pay</ol>
        <table><tr><th>Boat<th>Stay<th>Fee<tr><td rowspan="2">Barge<td>Day<td>5<tr><td>Week<td>20</table>
        <table><tr><td><h2>Hours</h2><td>Nine to five</table></main>""".encode("cp1252"),
    )
    assert page.title == "Locks"
    assert page.text.split("\n\n") == [
        "## Fees",
        "A café pass covers 10^3 m.",
        "\\# not a heading",
        "3. Stop\n4. Pay",
        "- Boat: Barge; Stay: Day; Fee: 5\n- Boat: Barge; Stay: Week; Fee: 20",
        "## Hours",
        "Nine to five",
    ]
    chunks = Chunker(lambda text: len(text.split()), 256).chunks(page)
    assert [chunk.split("\n")[0] for chunk in chunks] == ["# Locks > Fees", "# Locks > Hours"]


@pytest.mark.parametrize("text", ["é", "£5 ±½", "29 ℃, 42 µm, 20 ㎡", "“x” → ✅", "得"])
def test_a_page_that_declares_no_encoding_is_utf8(read, text):
    assert read("a.html", f"<p>{text}</p>")[0].text == text


@pytest.mark.parametrize(
    ("declared", "saved_as"),
    [("windows-1252", "utf-8-sig"), ("UTF-16LE", "utf-8"), ("latin1", "cp1252"), ("ascii", "cp1252")],
)
def test_a_page_is_decoded_as_a_browser_would(read, declared, saved_as):
    [page] = read("a.html", f'<meta charset="{declared}"><p>“Café” at €5.</p>'.encode(saved_as))
    assert page.text == "“Café” at €5."


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<title>T</title><section>One</section><p>Two", "One\n\nTwo"),
        ("<table><tr><th>Boat<th>Fee<tr><form><td>Barge</td><td>5</td></form></tr></table>", "- Boat: Barge; Fee: 5"),
        (
            "<table><caption>Fees</caption><p>In euros.</p><tr><td>Barge<td>5</table>",
            "Fees\n\nIn euros.\n\n- Barge | 5",
        ),
        ("<table><tr><th>Name<td><tr><th>Fee<td>5</table>", "- Name |\n- Fee | 5"),
        ("<table><tr><td><th>Fee<tr><th>Barge<td>5</table>", "- Barge; Fee: 5"),
        ("<ol><li>Stop<li value=7>Pay<li>Go</ol>", "1. Stop\n7. Pay\n8. Go"),
    ],
)
def test_loosely_written_markup_loses_and_mislabels_nothing(read, markup, text):
    assert read("a.html", markup)[0].text == text


def test_a_word_document_keeps_its_structure_and_loses_hidden_and_deleted_text(read):
    styles = (
        '<w:style w:type="paragraph" w:styleId="Titre1"><w:name w:val="heading 1"/></w:style>'
        '<w:style w:type="character" w:styleId="Aside"><w:name w:val="Aside"/><w:rPr><w:vanish/></w:rPr></w:style>'
    )
    words = [
        run("Pay "),
        run("one ", "<w:vanish/>"),
        run("two ", '<w:rStyle w:val="Aside"/>'),
        "<w:del><w:r><w:delText>three </w:delText></w:r></w:del>",
        f"<w:ins>{run('at the ')}</w:ins>",
        run("lock.", '<w:vanish w:val="0"/>'),
    ]
    cells = "".join(f"<w:tc><w:p>{run(text)}</w:p></w:tc>" for text in ("Barge", "5"))
    body = (
        f'<w:p><w:pPr><w:pStyle w:val="Titre1"/></w:pPr>{run("Fees")}</w:p>'
        f"<w:p>{''.join(words)}</w:p><w:tbl><w:tr>{cells}</w:tr></w:tbl>"
    )
    text = "# Fees\n\nPay at the lock.\n\n- Barge | 5"
    assert read("a.docx", docx_file(body, styles)) == [SourceDocument("a.docx", text, markdown=True)]


def test_a_pdf_has_headings_and_whole_sentences(read):
    first = drawn(
        (18, 750, "Lock guide"),
        (10, 720, "Open both paddles before you start to push the bal-"),
        (10, 708, "ance beam, and keep the boat well clear of the"),
        (10, 30, "1"),
    )
    second = drawn((10, 750, "cill."), (14, 720, "Fees"), (10, 700, "# of boats: any"), (10, 30, "2"))
    [document] = read("a.pdf", pdf_file(first, second))
    assert document.text.split("\n\n") == [
        "# Lock guide",
        "Open both paddles before you start to push the balance beam, and keep the boat well clear of the cill.",
        "## Fees",
        "    # of boats: any",
    ]


def test_a_hyphen_that_belongs_to_the_word_stays():
    texts = ["A read-only, read~", "only \ufb01le, pages 10~", "12, non~", "EU boats and MOOR~", "INGS."]
    lines = [Line(text.replace("~", BREAK_HYPHEN), 10, 700 - 12 * at, 300) for at, text in enumerate(texts)]
    assert as_markdown([lines]) == "A read-only, read-only file, pages 10-12, non-EU boats and MOORINGS."


def test_a_running_head_is_kept_once_and_a_figure_is_not_a_page_number():
    pages = [[Line("Canal rules", 10, 780, 60), Line(figure, 10, 400, 20)] for figure in ("70", "20", "45")]
    assert as_markdown(pages).split() == ["Canal", "rules", "70", "20", "45"]


def test_a_pdf_that_takes_too_long_is_given_up(tmp_path):
    (path := tmp_path / "a.pdf").write_bytes(pdf_file(drawn((10, 700, "Text."))))
    with pytest.raises(FormatError, match="took over"):
        pdf.read_pdf(path, timeout_s=0)


PICTURE = "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"
LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>/ID[<00><00>]"
UNREADABLE = {
    "a.md:3: `effective_until` is ambiguous": lambda: "---\ntitle: A\neffective_until: 01/02/2027\n---\nText.",
    "a.md:3: `effective_until` is indented, or": lambda: "---\ntitle: A: B\neffective_until: 2027-01-02\n---\nText.",
    "a.md:2: `effective_until` is indented, or": lambda: "---\neffective_until: 2027-01-02\n\nNever closed.",
    "a.md: `effective_until` is not after": lambda: "---\neffective_from: 2027-01-02\neffective_until: 2027-01-01\n---",
    "a.csv: both ',' and ';'": lambda: "a,b;c\nd,e;f\n",
    "a.csv:1: its first row holds values": lambda: "1,Rope\n2,Mug\n",
    "a.csv:1: column 3 has no name": lambda: "a,b,\nc,d,e\nf,g,h\n",
    "a.csv:1: two columns are named `text`": lambda: "id,text,Text\n1,a,b\n",
    "a.csv: it has no rows": lambda: "id,text\n,\n",
    "a.csv: it has NUL bytes": lambda: "id,text\n1,a\n".encode("utf-16"),
    "a.html: it is nested over": lambda: "<div>" * 5000 + "Text.",
    "a.html: it is not in the encoding": lambda: "<p>café</p>".encode("cp1252"),
    "b.html: it is not in the encoding": lambda: '<meta charset="a\0"><p>Text.',
    "a.html: it shows no text": lambda: "<title>App</title><script>draw()</script>",
    "a.html: its tables have over": lambda: "<table>" + "<tr><td colspan=1000 rowspan=400>A" * 400,
    "a.html: it has over 300,000 elements": lambda: "<b></b>" * 300_001,
    "a.pdf: it is encrypted": lambda: pdf_file(drawn((10, 700, "Text.")), trailer=LOCK),
    "a.pdf: all or most of its pages have no text": lambda: pdf_file(drawn((10, 700, "Cover")), PICTURE, PICTURE),
    "a.pdf: it has over 2,000 pages": lambda: pdf_file(*[""] * (pdf.MAX_PAGES + 1)),
    "a.pdf: it is damaged": lambda: "<html>Not found</html>",
    "a.doc: it is in Word's old format": lambda: b"\xd0\xcf\x11\xe0",
    "a.docx: it is encrypted": lambda: b"\xd0\xcf\x11\xe0",
    "a.docx: it is damaged": lambda: docx_file("<w:p/>")[:-30],
    "b.docx: it is damaged": lambda: docx_file(f"<w:p>{run('&a;')}</w:p>", prolog='<!DOCTYPE d [<!ENTITY a "A">]>'),
    "a.docx: it unpacks to over": lambda: docx_file(" " * docx.MAX_UNPACKED_BYTES),
    "a.docx: it is nested over": lambda: docx_file("<w:ins>" * 220 + "</w:ins>" * 220),
}


@pytest.mark.parametrize("said", UNREADABLE)
def test_a_file_that_cannot_be_read_is_named_with_its_cause_and_id(read, said):
    name = said.partition(":")[0]
    [problem] = read(name, UNREADABLE[said]())
    assert said in str(problem)
    assert (problem.id, problem.skipped) == (name, False)


def test_an_office_lock_file_is_no_fault(read):
    [lock] = read("~$guide.docx", b"\x05Owner")
    assert isinstance(lock, Unreadable)
    assert lock.skipped
