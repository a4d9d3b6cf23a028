"""A model's files, from a folder or from Hugging Face, and where downloads are kept."""

import logging
import os
from pathlib import Path

from towpath.errors import ProjectError, UnreachableError


def model_file(model: str | Path, file: str, revision: str | None = None) -> Path:
    """`model` is a folder, or as text a name on the hub. Only a file that is not cached yet causes a request."""
    if isinstance(model, Path):
        if not (model / file).is_file():
            raise ProjectError(f"{model / file}: no such file; correct the model's folder in towpath.yaml")
        return model / file
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it warns at every retry; its progress bar stays
    try:
        cached = try_to_load_from_cache(model, file, revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, file, revision=revision))
    except Exception as error:  # the hub's, its HTTP client's or the disk's
        from towpath.connectors.outbound import check_environment

        check_environment()
        raise UnreachableError(
            f"{file} of the model {model} could not be downloaded ({type(error).__name__}); check its name, the "
            "network and the disk, set HF_ENDPOINT to a mirror, or set HF_HOME to a cache that holds it"
        ) from error


def cached_folder(name: str) -> Path:
    """Where `model_file` keeps the files of a model from the hub."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")


def own_cache() -> Path:
    """For converted models and local servers."""
    import platformdirs  # the chat image has this module, and not that one

    return Path(os.environ.get("TOWPATH_CACHE_DIR") or platformdirs.user_cache_path("towpath")).absolute()


def folder_or_name(model: str, root: Path) -> str | Path:
    """How a setting that takes either is read."""
    folder = root / Path(model).expanduser()
    return folder if folder.is_dir() else model
