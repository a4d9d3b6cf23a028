"""A run's state, as it travels between stages."""

from typing import Final

from towpath.schemas.wire import Wire


class Kind:
    """Values of `Part.kind`."""

    TEXT: Final = "text"
    EVIDENCE: Final = "evidence"  # id: the chunk; name: its document
    TOOL_CALL: Final = "tool_call"  # id: the call; name: the tool; text: its arguments, as JSON
    TOOL_RESULT: Final = "tool_result"  # id and name: as in the call
    WHOLE: Final = "whole"  # a tool's result, before any key was left out
    KEYS: Final = "keys"  # label: a result; text: the paths to show, as JSON, where no model was asked for them
    SUMMARY: Final = "summary"  # of a conversation's earlier turns
    NOTE: Final = "note"  # name: which
    DECISION: Final = "decision"
    FACT: Final = "fact"
    CLAIM: Final = "claim"  # of an answer that was sent back; name: the gate's verdict
    APPROVED: Final = "approved"  # id: the question; name: who decided; text: their note
    REJECTED: Final = "rejected"
    CORRECTED: Final = "corrected"  # text: the answer, or the arguments, to use instead
    HANDED_UP: Final = "handed_up"  # a task past the depth limit, on its way to the first run; name: for whom
    SHOWN: Final = "shown"  # to a reviewer; name: the tool, if it is a call; score: an answer's confidence
    DELIVER: Final = "deliver"  # from an agent's rules; id and label: the tool result that is the answer
    OPAQUE: Final = "opaque"  # name: a provider; text: what it wants back unchanged, encrypted while in an envelope


class Role:
    """Values of `Message.role`."""

    USER: Final = "user"
    AGENT: Final = "agent"
    TOOL: Final = "tool"
    WHOLE: Final = "whole"  # a turn's results, where the tool message that follows may hold only part of them
    RETRIEVAL: Final = "retrieval"
    MEMORY: Final = "memory"  # earlier turns of the conversation: question and answer parts, alternating
    BACKGROUND: Final = "background"  # a summary, notes, facts and past decisions
    SUMMARY: Final = "summary"  # made in this run; it stands for the oldest `Layout.summarised` turns
    EXAMPLES: Final = "examples"  # name: a request; text: its ideal reply
    VALIDATOR: Final = "validator"  # why the answer before it was sent back
    REPORT: Final = "report"
    ERRAND: Final = "errand"  # a request to the low tier; name: which helper
    HELPER: Final = "helper"  # its reply
    ASKED: Final = "asked"  # how a run that needed input ended, in the run that continues it
    REPLY: Final = "reply"  # what the user added, in a request that continues a run
    REVIEW: Final = "review"  # a person's decision, and after it what they were shown
    OBSERVED: Final = "observed"  # what a stage read from outside; name: what; id: in which turn; text: JSON


class Wait:
    """Values of `Envelope.waits_for`."""

    TURN: Final = "turn"
    RETRY: Final = "retry"
    REVIEW: Final = "review"
    BATCH: Final = "batch"
    CHILDREN: Final = "children"
    PAUSE: Final = "pause"


class Part(Wire, frozen=True, kw_only=True):
    kind: str = Kind.TEXT
    text: str = ""
    id: str = ""
    name: str = ""
    label: str = ""  # what an answer cites it by
    score: float = 0.0
    similarity: float | None = None  # of evidence: its cosine with the request, where that was measured
    failed: bool = False
    flagged: bool = False  # by the injection screen; what is remembered of a run that read such a part is flagged too
    public: bool = False  # evidence that was not tokenised
    notice: str = ""  # of a tool's result: what was taken out of it
    hint: str = ""  # of a tool's result: the operator's words on how to present it
    refused: bool = False  # of a tool's result: the call was not made, and the words are Towpath's


class Usage(Wire, frozen=True, kw_only=True):
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # of the input
    cost_micros: int = 0  # millionths of a US dollar

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def plus(self, other: "Usage", *, turns: int) -> "Usage":
        return Usage(
            turns=self.turns + turns,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost_micros=self.cost_micros + other.cost_micros,
        )


class Citation(Wire, frozen=True, kw_only=True):
    document_id: str
    chunk_id: str
    quote: str
    label: str = ""


class Fault(Wire, frozen=True, kw_only=True):
    code: str
    stage: str
    retryable: bool = False


class Signal(Wire, frozen=True, kw_only=True):
    name: str
    value: float


class Question(Wire, frozen=True, kw_only=True):
    """Something that a person must decide."""

    id: str  # a digest of exactly what is asked, so that the decision fits nothing else
    reason: str
    call: int = -1  # which of the last turn's calls; -1 for the answer


class Ending(Wire, frozen=True, kw_only=True):
    status: str
    text: str = ""
    data: str | None = None  # JSON
    citations: tuple[Citation, ...] = ()
    confidence: float | None = None
    signals: tuple[Signal, ...] = ()  # what the confidence was made of
    reviewed: bool = False  # a person approved the text, or wrote it
    error: Fault | None = None
    dead_letter: bool = False  # the run can be redriven from `error.stage`


class Report(Wire, frozen=True, kw_only=True):
    """How a run that worked for this one ended."""

    name: str  # of its assignment
    run_id: str = ""  # empty where it was never started
    agent: str
    ending: Ending
    acted: bool = False  # it, or a run below it, may have written something
    parent_deadline: int = 0  # later than it was by any wait for a person or a batch
    asked: str = ""  # a digest of the agent and its task


class Message(Wire, frozen=True, kw_only=True):
    role: str
    parts: tuple[Part, ...] = ()
    tokens: tuple[str, ...] = ()  # vault tokens issued for this message: the only ones that the run may reveal
    model: str = ""  # its name in the registry
    model_version: str = ""  # and at its provider
    usage: Usage | None = None  # of the call that wrote it
    at: int = 0  # of a model's reply, a person's decision or a report
    report: Report | None = None
    sent: str = ""  # the fingerprint of the request that a model's reply answers

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if part.kind == Kind.TEXT)

    def of(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part.kind == kind]


class Segment(Wire, frozen=True, kw_only=True):
    """The blob that holds messages which left the envelope, and names the blob before it."""

    earlier: str = ""
    messages: tuple[Message, ...] = ()


class Layout(Wire, frozen=True, kw_only=True):
    """How `assemble` fitted the run into the model's window."""

    left_out: tuple[str, ...] = ()  # labels of evidence
    memory_turns: int = 0
    summarised: int = 0  # of the oldest turns, once there is a summary message
    wants_summary: bool = False  # the next model call is to write it
    background: int = 0  # parts shown, in order of priority
    examples: int = 0
    result_chars: int = 0  # of each tool result
    output_tokens: int = 0


class Task(Wire, frozen=True, kw_only=True):
    """What is settled at admission."""

    run_id: str  # A2A's task id
    request_id: str
    tenant: str
    agent: str
    source: str
    position: str  # topic:partition:offset of the ingress record
    content_hash: str = ""  # keyed, over the request as it arrived
    conversation: str = ""  # A2A's context id
    conversation_key: str = ""  # keyed, over the conversation as it arrived: its token could change with the vault
    subject_key: str = ""  # keyed, over whom or what the request is about
    consolidates_to: int = 0  # set on the consolidator's runs: the time of the last decision that it reads
    metadata: str = "{}"  # JSON
    tokens: tuple[str, ...] = ()  # issued for the metadata and the conversation
    traceparent: str = ""
    tracestate: str = ""
    path: tuple[str, ...] = ()  # the agents that it works for, the first first
    ancestors: tuple[str, ...] = ()  # the delegation path, as run ids; its length is the depth
    reports_to: str = ""  # its parent's first run id
    reports_as: str = ""
    slack_ms: int = 0  # by which its parent's deadline is later than its own
    attempt: int = 1
    follows: str = ""  # the run that this one redrives
    continues: str = ""  # the run that needed input, which this one resumes
    first_run_id: str = ""  # of attempt 1; tools' idempotency keys derive from it
    setup: str = ""  # SHA-256 of the blob that holds its prompt and routing
    canary: str = ""  # the comparison that it is in, and on which side
    batch: bool = False
    admitted_at: int = 0
    ttl_ms: int = 0
    authority: str = "advisory"
    max_depth: int = 0
    max_turns: int = 0
    max_tokens: int = 0
    max_cost_micros: int = 0  # 0: no limit
    authors: tuple[str, ...] = ()  # keyed: the gateway's callers whose requests led to it

    @property
    def set_up_as(self) -> str:
        """A helper, named AGENT/JOB, runs under its agent's set-up and budget."""
        return self.agent.partition("/")[0]


class Envelope(Wire, frozen=True, kw_only=True):
    task: Task
    stage: str  # where it goes next
    version: int = 0  # how many steps the journal has recorded for the run
    deadline: int = 0
    messages: tuple[Message, ...] = ()
    earlier: str = ""  # SHA-256 of the Segment before `messages`
    prompt: str = ""  # name@version
    prompt_hash: str = ""
    tier: str = ""  # where it stands on its ladder; empty for the first
    layout: Layout = Layout()
    usage: Usage = Usage()
    errand_for: str = ""  # the stage that the next model call is made for
    may_reread: bool = False  # it has had a large result, and so is offered `read_result`
    repairs: int = 0
    retries: int = 0
    waits_for: str = ""  # set while the run is parked
    wake_at: int = 0
    note: str = ""  # why it is parked
    in_doubt: tuple[int, ...] = ()  # which calls of the last turn have an unknown outcome
    questions: tuple[Question, ...] = ()  # put to a person; decided ones stay until the run goes on
    proposal: Ending | None = None  # the answer in question
    review_by: int = 0
    trail: str = ""  # the stages passed so far, separated by spaces; the newest 32
    ending: Ending | None = None
    held_by: str = ""  # which pause has parked it, in words for its caller
    resumed_at: int = 0  # when a pause last let it go

    @property
    def message_id(self) -> str:
        """Derived from its cause: a run passes a stage at most once between two recorded steps."""
        return f"{self.task.run_id}.{self.version}.{self.stage}"
