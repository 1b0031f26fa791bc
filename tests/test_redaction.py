import numpy as np
import pytest

from faceflow import redaction
from faceflow.redaction import without_secrets


def public_names(names):
    return redaction.public_names(np.array(list(names), object)).tolist()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://ann:pw@host/a.jpg cannot be read.", "https://host/a.jpg cannot be read."),
        ("ftp://ann@lab.org:p@ss@host:21/a", "ftp://host:21/a"),
        ("https://token@host/a", "https://host/a"),
        ("http://ann:a b/c?d@host/a", "http://host/a"),
        ("http://host/my face.jpg?sig=a/b&e=1, row 3: no.", "http://host/my face.jpg, row 3: no."),
        ("('http://a/1?x', 'http://u:p@b/2?y=1').", "('http://a/1', 'http://b/2')."),
        ("s3://lab/a.jpg?X-Amz-Signature=1", "s3://lab/a.jpg"),
        *(
            (same, same)
            for same in (
                "s3://lab/who?.jpg",
                "http://host:80/ann@2x.jpg",
                "tcp://host:8786. Ask ann@lab.org",
                "http://[::1]:80/a@b",
                "http://host/a.toml: unknown key. Did you mean 'seed'?",
            )
        ),
    ],
)
def test_what_is_hidden(text, shown):
    assert without_secrets(text) == shown


@pytest.mark.parametrize("form", ["http://u:{0}@h/get?id={1}", "http://h/get?sig={0}{1}&pin={0}&id={1}&mac={0}{1}"])
def test_names_stay_distinct_and_outlast_a_new_password_and_order(form):
    before = public_names(form.format("old", number) for number in (1, 2, 3, 1))
    assert len(set(before)) == 3
    assert before[0] == before[3]
    assert public_names(form.format("new", number) for number in (3, 2)) == [before[2], before[1]]
    assert public_names(before) == before


def test_names_that_differ_in_the_login_alone_are_numbered():
    assert public_names(["ftp://ann:1@h/me.jpg", "ftp://bo:2@h/me.jpg"]) == ["ftp://h/me.jpg#1", "ftp://h/me.jpg#2"]
