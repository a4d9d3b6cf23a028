"""A small Llama-family chat model on the CPU, through CTranslate2. Everything here blocks."""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import ctranslate2  # type: ignore[import-untyped]
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from towpath.connectors.embedder import MAX_CHARS_PER_TOKEN
from towpath.connectors.hub import model_file
from towpath.errors import ProjectError
from towpath.ray_serve.generator_weights import convert, is_plain_llama
from towpath.settings.serving import SMALL_CHAT_MODEL

MAX_THREADS = 4
REVISIONS = {SMALL_CHAT_MODEL: "12fd25f77366fa6b3b4b768ec3050bf629380bac"}


class Written(NamedTuple):
    text: str
    tokens: int
    ended: bool  # by itself, and not at the limit


class Generator:
    def __init__(self, model: str | Path, window: int) -> None:
        """`model` is a folder, or as text a name on Hugging Face."""

        def file(name: str) -> Path:
            return model_file(model, name, REVISIONS.get(str(model)))

        config, options = (json.loads(file(name).read_bytes()) for name in ("config.json", "tokenizer_config.json"))
        if not (is_plain_llama(config) and isinstance(options.get("chat_template"), str)):
            raise ProjectError(
                f"serving.chat.model: {model} cannot run on the CPU; choose a Llama with a chat template and plain "
                f"rotary positions, such as {SMALL_CHAT_MODEL}, or use a GPU"
            )
        self.window: int = min(window, config["max_position_embeddings"])
        ends = config["eos_token_id"]
        self._ends: list[int] = ends if isinstance(ends, list) else [ends]
        self._tokenizer = Tokenizer.from_file(str(file("tokenizer.json"))).compile()
        added = json.loads(file("tokenizer.json").read_bytes())["added_tokens"]
        self._controls = re.compile("|".join(re.escape(one["content"]) for one in added if one["special"]) or "(?!)")
        marks = {name: options.get(name) or "" for name in ("bos_token", "eos_token")}
        # The template is code that came with the model.
        sandbox = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        self._template = sandbox.from_string(
            options["chat_template"],
            {name: mark if isinstance(mark, str) else mark["content"] for name, mark in marks.items()},
        )
        with tempfile.TemporaryDirectory() as folder:
            convert(file("model.safetensors"), config, Path(folder))
            threads = max(1, min(MAX_THREADS, (os.cpu_count() or 1) // 2))  # they spin when cores are short
            self._model = ctranslate2.Generator(folder, intra_threads=threads)

    def prompt(self, messages: Sequence[tuple[str, str]]) -> list[int] | None:
        """The tokens of roles and their texts. None where they are far too many to be worth counting."""
        if sum(len(role) + len(text) for role, text in messages) > self.window * MAX_CHARS_PER_TOKEN:
            return None
        # Broken by a space, a control token in a message stays text, and cannot begin another role's turn.
        turns = [
            {"role": role, "content": self._controls.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)}
            for role, text in messages
        ]
        rendered = self._template.render(messages=turns, add_generation_prompt=True)
        return list(self._tokenizer.encode(rendered, add_special_tokens=False).ids)

    def write(self, prompt: Sequence[int], most_tokens: int, temperature: float) -> Written:
        (result,) = self._model.generate_batch(
            [[str(id) for id in prompt]],
            max_length=most_tokens,
            include_prompt_in_result=False,
            end_token=self._ends,
            return_end_token=True,
            sampling_topk=0 if temperature else 1,
            sampling_temperature=temperature or 1,
        )
        ids: list[int] = result.sequences_ids[0]
        ended = bool(ids) and ids[-1] in self._ends
        return Written(self._tokenizer.decode(ids[:-1] if ended else ids), len(ids), ended)
