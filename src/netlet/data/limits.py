"""How large a table or a picture may be. docs/limits.md states these limits."""

from netlet.errors import NetletError

MAX_COLUMNS = 10_000
MAX_CELLS = 2_000_000_000
MAX_SHEET_CELLS = 200_000_000
MAX_PIXELS = 150_000_000  # in one picture file
MAX_LINE = 32 << 20  # characters
FREELY_UNPACKED = 1 << 30  # bytes; beyond this, a file may only grow by MAX_PACKING
MAX_PACKING = 100


def check_columns(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise NetletError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def check_cells(cells: int, limit: int) -> None:
    if cells > limit:
        raise NetletError(f"it has {cells:,} cells or more, and the limit is {limit:,}.")


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > max(FREELY_UNPACKED, MAX_PACKING * packed):
        raise NetletError(
            f"it unpacks to over {FREELY_UNPACKED >> 20:,} MB and over {MAX_PACKING} times its size, which is the "
            "limit. If it is a real table, unpack it first."
        )
