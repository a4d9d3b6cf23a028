"""Evidence, and the sentences or rows of it that a claim rests on."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from towpath.harness.grounding.marks import MARK, labels_in
from towpath.harness.grounding.records import Row, rows_in
from towpath.harness.grounding.statements import statements
from towpath.harness.grounding.tables import Table
from towpath.harness.grounding.wording import PRONOUN, Wording
from towpath.harness.guards.reading import TOKEN
from towpath.harness.knowledge.sentences import sentences
from towpath.schemas.envelope import Citation

MAX_QUOTE_CHARS = 600
MAX_QUOTES = 3  # for one claim
MAX_HEADING_CHARS = 120
MAX_POSTINGS = 2000  # read for one claim in one passage, those of its rarest words first
SHORTLIST = 12
SIMPLE_TERMS = 4
SKIMMED_CHARS = 10_000

_JOINED = re.compile(r"[,;:](?!//)|\b(?:and|or|but|while)\b")


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A sentence of a passage, or a row."""

    at: int
    wording: Wording
    heading: str = ""
    row: Row | None = None


@dataclass(frozen=True)
class Passage:
    document_id: str
    chunk_id: str
    text: str

    @property
    def tool(self) -> str:
        """The tool whose result it is, if any."""
        return self.document_id.removeprefix("tool:") if self.document_id.startswith("tool:") else ""

    @cached_property
    def rows(self) -> list[Row]:
        return rows_in(self.text, tables=bool(self.tool))

    @cached_property
    def wording(self) -> Wording:
        """With what its JSON means: escapes undone, dates in words, the lengths of lists."""
        return Wording("\n".join([self.text, *(one.sentence.text for row in self.rows for one in row.fields)]))

    @cached_property
    def table(self) -> Table:
        return Table(self.rows, self.tool)

    @cached_property
    def sentences(self) -> list[str]:
        return sentences(self.text)

    @cached_property
    def verbatim(self) -> dict[str, str]:
        """Each whole sentence, by its key."""
        return {Wording(sentence).key: sentence for sentence in self.sentences}

    @cached_property
    def excerpts(self) -> list[Excerpt]:
        if self.rows:
            told = (Wording(" ".join(one.sentence.text for one in row.fields)) for row in self.rows)
            return [Excerpt(at, wording, row=self.rows[at]) for at, wording in enumerate(told)]
        found: list[Excerpt] = []
        heading = ""
        for sentence in self.sentences:
            for piece in _pieces(sentence):
                found.append(Excerpt(len(found), Wording(piece), heading))
            if sentence.startswith("#"):
                heading = sentence.lstrip("# ")[:MAX_HEADING_CHARS]
        return found

    @cached_property
    def _postings(self) -> dict[str, list[Excerpt]]:
        postings = defaultdict(list)
        for excerpt in self.excerpts:
            for word in excerpt.wording.content | (excerpt.wording.compounds if excerpt.row else set()):
                postings[word].append(excerpt)
        return postings

    def may_have(self, terms: set[str]) -> bool:
        """Spares a short passage the reading, where some term cannot be in it."""
        if len(self.text) > SKIMMED_CHARS:
            return terms <= self.wording.vocabulary
        text = self.text.casefold()
        return all(term[:-1] in text for term in terms)

    def near(self, claim: Wording) -> list[Excerpt]:
        """The excerpts that share most with it."""
        shared, left = Counter[Excerpt](), MAX_POSTINGS
        postings = (self._postings.get(word, []) for word in sorted(claim.content | claim.compounds))
        for having in sorted(postings, key=len):
            shared.update(having[:left])
            left = max(0, left - len(having))
        return [excerpt for excerpt, _ in shared.most_common(SHORTLIST)]

    def cite(self, label: str, quote: str) -> Citation:
        return Citation(
            document_id=self.document_id, chunk_id=self.chunk_id, quote=quote[:MAX_QUOTE_CHARS], label=label
        )


@dataclass(frozen=True, slots=True)
class Basis:
    label: str
    passage: Passage
    excerpt: Excerpt


def bases_of(claim: Wording, sources: Mapping[str, Passage]) -> list[Basis]:
    """The closest excerpt first, and then each that adds most to those before it."""
    near = [Basis(label, passage, excerpt) for label, passage in sources.items() for excerpt in passage.near(claim)]
    wanted, chosen = claim.content | claim.compounds, list[Basis]()

    def merit(basis: Basis) -> tuple[int, int, int]:
        found = basis.excerpt.wording
        return (
            len(wanted & found.content) + len(wanted & found.compounds),
            len(claim.pairs & found.pairs),
            -len(found.text),
        )

    while near and len(chosen) < MAX_QUOTES and merit(best := max(near, key=merit))[0]:
        chosen.append(best)
        wanted = wanted - best.excerpt.wording.content - best.excerpt.wording.compounds
    if len(claim.terms) > SIMPLE_TERMS or _JOINED.search(claim.text):
        return chosen
    # One fact must stand in one place: "Basic has storage" and "Pro has support" do not make "Basic has support".
    return chosen[:1] + [basis for basis in chosen[1:] if _leans(basis, chosen[0])]


def _leans(basis: Basis, closest: Basis) -> bool:
    """Whether it is a row, a title, or a sentence that goes on from the closest."""
    text, step = basis.excerpt.wording.text, basis.excerpt.at - closest.excerpt.at
    titles = not text.endswith(".") and not text.startswith("#") and step < 0
    return bool(basis.excerpt.row or (basis.label == closest.label and (titles or (step == 1 and PRONOUN.match(text)))))


def invents(text: str, passages: Mapping[str, Passage], question: str) -> bool:
    """Whether a reply that is no answer has a label or a figure all the same, which the model was not shown."""
    if any(label not in passages for label in labels_in(text)):
        return True
    said = Wording("\n".join([*(statement.said.text for statement in statements(text)), *TOKEN.findall(text)]))
    return bool(said.lacks(Wording(question), *(passage.wording for passage in passages.values())))


def citing_one_source(response: str, source: str) -> tuple[str, dict[str, Passage]]:
    """An answer and its evidence, such that each claim cites the source."""
    return f"{MARK.sub('', response)}\n\n[E1]", {"E1": Passage("source", "source", source)}


def _pieces(sentence: str) -> Iterator[str]:
    start = 0
    while len(sentence) - start > MAX_QUOTE_CHARS:
        end = sentence.rfind(" ", start + 1, start + MAX_QUOTE_CHARS) + 1 or start + MAX_QUOTE_CHARS
        yield sentence[start:end]
        start = end
    yield sentence[start:]
