"""The shipped models do what their cards say, and the manual says what the cards do."""

import re

import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.models.catalogue import shipped_models
from prostate_pancreas_ai.training.card_text import readme
from Testing.benchmarks.card_tables import PAGES, with_current_tables
from Testing.cohorts import small_table

TRAINED = [entry for entry in shipped_models() if "command" in entry.card.training]
SEGMENTERS = [entry for entry in TRAINED if "dice" in entry.card.results]


@pytest.mark.parametrize("entry", SEGMENTERS, ids=lambda entry: entry.card.name)
def test_a_segmenter_scores_on_the_test_patients_what_its_card_says(entry, data, tmp_path):
    source = data / re.search(r"--data=\$PPAI_DATA/(\S+)", entry.card.training["command"])[1]
    results = api.evaluate(entry.card.name, small_table(source, tmp_path / "a.csv", lambda row: row["split"] == "test"))
    assert results["seen_patients"] == 0 and results["patients"] == entry.card.results["patients"]
    assert results["dice"] == pytest.approx(entry.card.results["dice"], abs=0.003)
    assert all(results["dice"][name] > dice for name, dice in entry.card.results["baseline"]["dice"].items())


@pytest.mark.parametrize("entry", TRAINED, ids=lambda entry: entry.card.name)
def test_a_readme_is_as_the_command_wrote_it_and_the_data_is_credited(entry):
    assert (entry.folder / "README.md").read_text() == readme(entry.card)
    assert entry.card.licence and entry.card.limits and "private cohort" not in entry.card.training_data


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_tables_are_those_of_the_cards(page):
    assert page.read_text() == with_current_tables(page.read_text()), "Run: python -m Testing.benchmarks.card_tables"
