"""What every result can do with its table."""

from typing import TYPE_CHECKING

from sterling.arrays import Array
from sterling.files import PathLike

if TYPE_CHECKING:
    import pandas as pd


class Tabular:
    """A result that is also a table."""

    def _columns(self) -> dict[str, Array]:
        raise NotImplementedError

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._columns()).infer_objects()

    def save(self, path: PathLike) -> None:
        """Write the table of `to_frame()`, in the format that the file's ending names."""
        from sterling.formats.tables import write_table

        write_table(path, self._columns())
