"""`python -m crux_memory.cli`, for where the `crux-memory` script is not at hand."""

from crux_memory.cli import main

if __name__ == "__main__":
    main(prog_name="crux-memory")
