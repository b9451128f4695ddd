"""`tempocat compile`."""

from tempocat.commands.console import console, progress_bar


def compile() -> None:
    """Compile everything ahead of use, as when an image is built. NUMBA_CACHE_DIR says where it is kept."""
    from tempocat.compiled import cache_folder
    from tempocat.precompile import compile_all

    with progress_bar("Compiling") as progress:
        compile_all(progress)
    console.print(f"The compiled code is in {cache_folder()}")
