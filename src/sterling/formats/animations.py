"""Writing a GIF or an MP4 file one frame at a time, so that its length costs no memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, ClassVar

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic

LEAST_FPS = 0.01


class Animation(ABC):
    """An open file, to which frames are added. Each is bytes of shape (height, width, 3)."""

    most_fps: ClassVar[float]

    def __init__(self, file: BinaryIO, fps: float) -> None:
        self.file = file
        self.fps = fps
        self.frames = 0
        self._shape: tuple[int, ...] = ()

    def add(self, frame: Array) -> None:
        if self.frames and frame.shape != self._shape:
            raise SterlingError(
                f"Frame {self.frames:,} has the shape {frame.shape}, and the first had "
                f"{self._shape}. Draw them all at one size."
            )
        self._shape = frame.shape
        self._encode(frame)
        self.frames += 1

    @abstractmethod
    def _encode(self, frame: Array) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Write the end of the file."""


class Gif(Animation):
    """Pillow's `save` holds all the frames in memory, so it is given one at a time."""

    most_fps = 50
    """Browsers slow down a GIF that is any faster."""

    def _encode(self, frame: Array) -> None:
        from PIL import GifImagePlugin, Image

        if self.frames:
            rows, columns = _changed_box(self._previous, frame)
        else:
            rows, columns = slice(0, None), slice(0, None)
        self._previous: Array = frame.copy()
        # Median cut keeps up to 256 colors exactly, so that the edges of a patch do not show.
        patch = Image.fromarray(frame[rows, columns]).quantize(method=Image.Quantize.MEDIANCUT)
        if not self.frames:
            header, _ = GifImagePlugin.getheader(patch, info={"loop": 0})
            self.file.writelines(header)
        # A GIF counts hundredths of a second. Rounding the ends keeps the errors from adding up.
        start, stop = (round(100 * count / self.fps) for count in (self.frames, self.frames + 1))
        chunks = GifImagePlugin.getdata(
            patch,
            (columns.start, rows.start),
            duration=10 * (stop - start),
            disposal=1,  # The next frame is drawn over this one.
            include_color_table=True,
        )
        self.file.writelines(chunks)
        chunks.clear()  # Pillow's list is otherwise freed only by the garbage collector.

    def close(self) -> None:
        self.file.write(b";")


def _changed_box(before: Array, after: Array) -> tuple[slice, slice]:
    """The rows and the columns within which two frames differ. One pixel if they do not."""
    changed = before != after
    rows = np.flatnonzero(changed.any(axis=(1, 2))).tolist() or [0]
    columns = np.flatnonzero(changed.any(axis=0).any(axis=1)).tolist() or [0]
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


class Mp4(Animation):
    """H.264 with the pixel format that browsers play."""

    most_fps = 1_000

    def __init__(self, file: BinaryIO, fps: float) -> None:
        super().__init__(file, fps)
        try:
            import av
        except ImportError as error:
            raise SterlingError(
                "An .mp4 file needs PyAV, which the extra 'video' has: pip install av. A .gif "
                "needs nothing more."
            ) from error
        self._container = av.open(file, "w", format="mp4")

    def _encode(self, frame: Array) -> None:
        from av import VideoFrame

        even = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
        if not self.frames:
            height, width, _ = even.shape
            rate = Fraction(self.fps).limit_denominator(1_001)
            self._stream = self._container.add_stream(
                "h264", rate, height=height, width=width, pix_fmt="yuv420p"
            )
        self._container.mux(self._stream.encode(VideoFrame.from_ndarray(even, "rgb24")))

    def close(self) -> None:
        with self._container:
            if self.frames:
                self._container.mux(self._stream.encode())


ANIMATIONS: dict[str, type[Animation]] = {".gif": Gif, ".mp4": Mp4}


def animation_for(path: PathLike) -> type[Animation]:
    """The format that a file's ending names."""
    kind = ANIMATIONS.get(Path(path).suffix.lower())
    if kind is None:
        raise SterlingError(f"{path}: a recording's name must end in .gif or .mp4.")
    return kind


@contextmanager
def writing(path: PathLike, fps: float) -> Iterator[Animation]:
    """An animation that takes the place of `path` once the block has ended without an error."""
    with atomic(path) as file, closing(animation_for(path)(file, fps)) as animation:
        yield animation
