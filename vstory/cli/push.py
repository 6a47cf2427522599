from pathlib import Path
from typing import Annotated

import typer


def push(
    folder: Annotated[Path, typer.Argument(help="A checkpoint folder.")],
    repository: Annotated[str, typer.Argument(help="Where it goes on the Hub: user/repo.")],
    public: Annotated[bool, typer.Option("--public", help="Let anyone download it.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the model that is already there.")] = False,
) -> None:
    """Upload a checkpoint and its model card to the Hugging Face Hub, privately.

    hf auth login
    vstory push my-narrator user/my-narrator
    """
    from vstory.training.publishing import publish

    print(publish(folder, repository, public=public, force=force))
