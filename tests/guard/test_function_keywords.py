"""A function agent may have a `media` parameter for a purpose of its own."""

from portact import SafeReactAgent


def test_media_keeps_its_default_and_takes_a_keyword():
    guard = SafeReactAgent(lambda query, media="print": f"Booked in {media}.")
    assert guard.run("Book an ad.").output == "Booked in print."
    assert guard.run("Book an ad.", media="radio").output == "Booked in radio."
