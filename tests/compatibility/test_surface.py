from tests.compatibility.surface import COMPANIONS, PINNED, surface


def test_the_public_surface_only_grows_and_is_all_pinned(make_engine):
    pinned, current = set(PINNED.read_text().splitlines()), surface(make_engine(plugins=COMPANIONS))
    assert sorted(pinned - current) == [], "programs written against a release rely on these"
    assert sorted(current - pinned) == [], "pin these: python -m tests.compatibility.surface"
