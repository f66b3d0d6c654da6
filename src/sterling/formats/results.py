"""What every result can do with its table."""

from typing import TYPE_CHECKING, Self

from sterling.arrays import Array
from sterling.files import PathLike, check_not_an_input
from sterling.formats.summaries import Summarized

if TYPE_CHECKING:
    import pandas as pd


class Tabular(Summarized):
    """A result that is also a table."""

    _files: tuple[str, ...] = ()

    def _columns(self) -> dict[str, Array]:
        raise NotImplementedError

    def _saved_columns(self) -> dict[str, Array]:
        """The columns of a file, which may have more than a frame does."""
        return self._columns()

    def _inputs(self) -> tuple[str, ...]:
        """The files that the result was computed from, which `save` never overwrites."""
        return self._files

    def computed_from(self, *files: str) -> Self:
        """The same result, which now knows `files` to be its inputs."""
        object.__setattr__(self, "_files", files)  # Many results are frozen dataclasses.
        return self

    def _essentials(self) -> dict[str, object]:
        """What the numbers in the table rest on, such as the discount, as short values."""
        return {}

    def _facts(self) -> dict[str, object]:
        """The lines of the summary."""
        return {}

    def to_frame(self) -> "pd.DataFrame":
        """The result as a table.

        Returns
        -------
        DataFrame
            A pandas frame, with the columns that `save` writes.
        """
        import pandas as pd

        return pd.DataFrame(self._columns()).infer_objects()

    def save(self, path: PathLike) -> None:
        """Write the table of `to_frame()`, in the format that the file's ending names.

        A solution or an estimate also writes its discount, criterion and error bound: as further
        columns of a CSV file, on a second sheet of a workbook, or in Parquet's metadata. A policy
        that a log chose gains the column `chosen_from`, by which `evaluate` knows that log again.

        Parameters
        ----------
        path : str or Path
            It ends in .csv, .tsv, .csv.gz, .xlsx or .parquet.
        """
        from sterling.formats.table import Described
        from sterling.formats.tables import write_table

        check_not_an_input(path, self._inputs())
        columns = self._saved_columns()
        if essentials := self._essentials():
            columns = Described(columns, essentials, self._facts())
        write_table(path, columns)
