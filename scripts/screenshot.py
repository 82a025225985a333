"""Makes docs/dashboard.png. It needs Chromium, the `test` extra and PYTHONPATH=tests."""

import os
import shutil
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

from processes import SOLVER, serving
from snugmap.domain.catalogue import catalogue_files

with TemporaryDirectory() as home:
    os.environ.update(SNUGMAP_HOME=home, SNUGMAP_DATABASE_URL="", SNUGMAP_TOKEN="")
    with serving() as client, sync_playwright() as playwright:
        spec = catalogue_files()["sierpinski_3d"].read_bytes()
        record = client.post("/v1/maps", params=SOLVER, content=spec).json()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 1160}, color_scheme="dark")
        page.goto(f"{client.base_url}/maps/{record['id']}?block=4", wait_until="networkidle")
        page.locator("canvas").hover(position={"x": 330, "y": 380})
        page.wait_for_timeout(200)
        image = Image.open(BytesIO(page.screenshot())).convert("RGB")
image.quantize(method=Image.Quantize.FASTOCTREE).save(
    Path(__file__).parents[1] / "docs/dashboard.png", optimize=True
)
