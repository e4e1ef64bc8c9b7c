from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from ..core.files import PathLike
from ..core.task import Options
from ..tasks.options.common import Overwrite, writes


@dataclass(frozen=True)
class DemoOptions(Options):
    """Segment synthetic phantoms and write a picture and a report"""

    command = "demo"
    function = "run_demo"

    output: Annotated[PathLike, writes("where to write (default: ppai-demo)", "DIR", "folder")] = "ppai-demo"
    _: KW_ONLY
    overwrite: Overwrite = False
