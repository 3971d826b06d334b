"""Brings a model from Hugging Face, with the user's token, mirror and proxy settings."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import errors, hf_hub_url, model_info
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from clientagent.errors import LocalModelError
from clientagent.hosts.native.local.convert import INPUTS, convert
from clientagent.hosts.native.local.names import Remote, choose

# After Ctrl-C, huggingface_hub closes its session at exit, then warns that the download broke.
logging.getLogger(http_get.__module__).addFilter(lambda _: threading.main_thread().is_alive())


def download(remote: Remote, scratch: Path) -> Path:
    """Return a new folder in `scratch` that holds the model's GGUF files and nothing else."""
    with _explained(remote):
        info = model_info(remote.repository, revision=remote.revision, timeout=30)
    listing = [file.rfilename for file in info.siblings or ()]
    names = INPUTS if remote.convert else choose(remote, listing)
    made = scratch / "model"
    made.mkdir()
    print(f"Downloading {remote.repository}, for this first use only.", file=sys.stderr)
    for name in names:
        # By commit, so that all the parts are of one version.
        url = hf_hub_url(info.id, name, revision=info.sha)
        target = (scratch if remote.convert else made) / Path(name).name
        # Unlike `hf_hub_download`, this works in the calling thread alone, so nothing delays
        # an exit, and keeps no second copy in another cache.
        with _explained(remote), target.open("wb") as file:
            http_get(url, file, headers=build_hf_headers(), displayed_filename=target.name)
    if remote.convert:
        print("Converting it for llama.cpp.", file=sys.stderr)
        convert(scratch, made / "model.gguf")
    return made


@contextmanager
def _explained(remote: Remote) -> Iterator[None]:
    name = remote.repository
    try:
        yield
    except errors.GatedRepoError as error:
        raise LocalModelError(
            f"The repository {name} is gated. Accept its terms at https://huggingface.co/{name} "
            "and set HF_TOKEN to a token of that account."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise LocalModelError(
            f"Hugging Face has no public repository {name}. Check the spelling, or set HF_TOKEN "
            "if it is private. For a file on this device, start the path with ./"
        ) from error
    except errors.HfHubHTTPError as error:
        raise LocalModelError(
            f"Hugging Face answered {error.response.status_code} for {name}. Try again later, "
            "check HF_TOKEN and your proxy, or name a .gguf file that you already have."
        ) from error
    except Exception as error:
        # The HTTP library under huggingface_hub, and so its error classes, varies by version.
        if isinstance(error, OSError) and error.errno:
            raise  # The disk's, which the cache explains.
        raise LocalModelError(
            f"Could not download {name}: {error!r}. Its first use needs the network. Check the "
            "connection and try again, or name a .gguf file that you already have."
        ) from error
