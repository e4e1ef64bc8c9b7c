"""The desktop checklist's journeys, on real MRML."""

import pytest

from Testing.desktop.journeys import Journeys


@pytest.fixture
def journeys(host, tabs, tmp_path):
    def spin():
        host.application.processEvents()
        host.layouts.deliver_events()

    journeys = Journeys(tabs, tmp_path, spin, lambda name: None)
    journeys.complaints, journeys.longest_seconds = host.dialogs, 180
    yield journeys
    assert host.dialogs == []


@pytest.mark.parametrize("name", ["segment_classify_measure_and_reopen", "review_measure_and_export"])
def test_on_real_scans(journeys, data, name):
    if name.endswith("export"):
        pytest.importorskip("highdicom")
    journeys.data = data
    getattr(journeys, name)()


def test_review_by_keys(journeys, sam):
    journeys.review_by_keys()


@pytest.mark.parametrize("name", ["correct_and_compare", "spread_from_the_segment_editor", "prompts_are_never_lost"])
def test_on_the_phantom(journeys, name):
    getattr(journeys, name)()
