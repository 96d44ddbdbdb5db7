"""Self-contained HTML pages from the templates beside this file."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from dare.arrays import Pixels


def write_page(path: Path, template: str, **values: Any) -> None:
    """Every value is escaped, so that users' names stay text."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("dare.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    path.write_text(templates.get_template(template).render(values), "utf-8", "replace")


def png_url(image: Pixels) -> str:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
