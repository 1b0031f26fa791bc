import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceflow import InputError
from faceflow.datasets.problems import name_rows
from faceflow.datasets.text import as_text, read_lines, read_text


@settings(derandomize=True, deadline=None)
@given(st.text(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_a_code_page(rest, encoding):
    assert as_text(f"image,{rest}".encode(encoding), "file") == f"image,{rest}"


@pytest.mark.parametrize("words", ["José Müller", "°", "São Ørsted costs 5 €"])
def test_the_windows_code_page(words):
    assert as_text(words.encode("cp1252"), "file") == words


def test_lines_keep_their_numbers(tmp_path):
    (tmp_path / "list").write_bytes(b"# note\r\n a b \r\r\n\nc\rd\x1a")
    assert read_lines(str(tmp_path / "list")) == [(2, "a b"), (4, "c"), (5, "d")]


def test_a_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "big").write_bytes(bytes(2**21))
    with pytest.raises(InputError, match=r"has 2 MB, and the limit .* 1 MB"):
        read_text(str(tmp_path / "big"), 2**20)


def test_a_long_list_of_rows_becomes_ranges():
    assert name_rows([4, 2, 3]) == "rows 2, 3, 4"
    assert name_rows([2, *range(10, 900), 950]) == "rows 2, 10-899, 950"
