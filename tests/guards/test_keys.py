import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from towpath.errors import ProjectError, StepError
from towpath.harness.guards.keys import Keys, local_secret

KEYS = Keys("a" * 32)
OTHER = Keys("b" * 32)


def test_a_digest_depends_on_secret_purpose_and_how_the_parts_divide():
    digests = [
        KEYS.digest("p", b"ab", b"c"),
        KEYS.digest("p", b"a", b"bc"),
        KEYS.digest("pa", b"b", b"c"),
        OTHER.digest("p", b"ab", b"c"),
    ]
    assert len(set(digests)) == 4


def test_stored_formats_do_not_change():
    assert KEYS.fingerprint == "a4108afc89a46101"
    assert KEYS.digest("p", b"data") == "afe8c33162eda4d763f3396af6520877"
    assert (
        KEYS.unseal(
            "p", bytes.fromhex("01a4108afc89a46101ce6343219862a515d9d3612e3d44c1bccb5a71caba3f1f1a418c51f9667ef3f0")
        )
        == b"data"
    )


def test_sealing_twice_gives_different_bytes_that_both_open():
    first, second = KEYS.seal("p", b"plain words"), KEYS.seal("p", b"plain words")
    assert first != second
    assert b"plain" not in first
    assert KEYS.unseal("p", first) == KEYS.unseal("p", second) == b"plain words"


def test_a_wrong_secret_is_named_as_such():
    with pytest.raises(ProjectError, match=f"another secret.*{KEYS.fingerprint}.*{OTHER.fingerprint}"):
        OTHER.unseal("p", KEYS.seal("p", b"data"))


def test_nothing_altered_cut_or_sealed_for_another_purpose_opens():
    sealed = KEYS.seal("p", b"data")
    with pytest.raises(StepError):
        KEYS.unseal("q", sealed)
    for at in range(len(sealed)):
        with pytest.raises(StepError):
            KEYS.unseal("p", sealed[:at])
        with pytest.raises((StepError, ProjectError)):
            KEYS.unseal("p", sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :])


def test_racing_callers_share_one_private_secret(tmp_path):
    state, together = tmp_path / "state", threading.Barrier(8)

    def race(_):
        together.wait()
        return local_secret(state)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(race, range(8))) == {local_secret(state)}
    (file,) = state.iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    assert local_secret(tmp_path / "other") != local_secret(state)


def test_a_damaged_secret_is_not_replaced_in_silence(tmp_path):
    (tmp_path / "secret").touch()
    with pytest.raises(ProjectError, match="damaged"):
        local_secret(tmp_path)
