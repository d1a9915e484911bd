import pytest

from portact import Toolkit


def delete_ticket(ticket: int):
    """Delete a ticket."""


def test_a_predicate_whose_parameter_the_action_lacks_is_warned_of():
    with pytest.warns(RuntimeWarning, match=r"takes 'method'.* may never ask"):
        Toolkit([delete_ticket], requires_approval=lambda method: method == "DELETE")


@pytest.mark.filterwarnings("error")
def test_a_parameter_or_the_dict_by_its_usual_name_gives_no_warning():
    for predicate in lambda ticket: ticket == 1, lambda arguments: arguments["ticket"] == 1:
        kit = Toolkit([delete_ticket], requires_approval=predicate)
        assert "approval" in kit.invoke("delete_ticket", {"ticket": 1}).text
