"""One folder for each framework. An adapter only translates: it validates nothing and words no error."""


def gaps_of(agent: str) -> dict[str, str]:
    """The conformance cases that a kind of agent cannot pass, from the table that the manual shows."""
    from importlib.resources import files

    rows = files(__name__).joinpath("gaps.md").read_text(encoding="utf-8").splitlines()[2:]
    return {
        case: reason
        for agents, reason, cases in (row.strip("| ").split(" | ") for row in rows)
        if agent in agents.split("; ")
        for case in cases.split("`")[1::2]
    }
