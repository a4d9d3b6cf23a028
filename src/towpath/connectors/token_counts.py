"""Counting tokens as a model does."""

import functools
from collections.abc import Callable
from pathlib import Path

from towpath.connectors.hub import model_file
from towpath.errors import ProjectError

CACHED_TEXTS = 1024
CACHED_CHARS = 8192


@functools.cache
def token_counter(tokenizer: str, root: Path) -> Callable[[str], int]:
    """`tokenizer` is a file in the project or a Hugging Face model. Blocks, and may download."""
    from tokenizers import Tokenizer

    try:
        file = root / tokenizer if tokenizer.endswith(".json") else model_file(tokenizer, "tokenizer.json")
        read = Tokenizer.from_file(str(file))
        read.padding = None
        loaded = read.compile()
    except ProjectError:  # the environment's
        raise
    except Exception as error:  # the hub's, its HTTP client's, the disk's or the parser's
        remedy = "give the path of a tokenizer.json, or a Hugging Face model that has one"
        raise ProjectError(f"the tokenizer `{tokenizer}` cannot be loaded ({type(error).__name__}); {remedy}") from None

    def count(text: str) -> int:
        return len(loaded.encode(text, add_special_tokens=False, truncation=None)) + 1

    cached = functools.lru_cache(CACHED_TEXTS)(count)  # each turn measures the same messages again
    return lambda text: cached(text) if len(text) <= CACHED_CHARS else count(text)
