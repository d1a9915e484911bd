import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from portact.testing import go_offline

gc.set_threshold(50_000)  # With every framework loaded, one full collection takes a second.
go_offline()
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # Logfire, a test dependency, would load into every process.

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest_plugins = ["tests.servers"]

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def unavailable():
    """Skip for want of a server or of data. In CI, which provides them all, fail instead."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def shared(unavailable):
    """Other people's data, which is kept beside the repository and not in it."""
    if not SHARED.is_dir():
        unavailable("../shared is not there")
    return SHARED


@pytest.fixture(scope="module")
def browser(unavailable):
    """Headless Chromium, which makes no requests of its own."""
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        unavailable("chromium is not on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    quiet += ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)
