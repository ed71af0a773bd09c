import pytest

import skilleval as se
from tests.support import cases

DATASET = se.Dataset(cases(1, "cup"), drafts=cases("pot"))


def test_it_holds_cases_and_their_ids_but_not_drafts():
    assert [each in DATASET for each in ("cup", DATASET[0], "pot", "milk")] == [True, True, False, False]


def test_an_id_may_be_given_as_the_number_that_the_file_has():
    assert list(DATASET.filter(ids=1)) == [DATASET["1"]]


def test_a_bare_word_is_not_a_filter():
    with pytest.raises(se.ConfigError, match=r"filter\(tags="):
        DATASET.filter("edge")
