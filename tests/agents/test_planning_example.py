import re

from examples import three_agents


def test_three_agents_give_one_answer_at_different_costs(monkeypatch, capsys):
    monkeypatch.setattr(three_agents, "MODEL_SECONDS", 0)
    monkeypatch.setattr(three_agents, "LOOKUP_SECONDS", 0)
    three_agents.main()
    printed = capsys.readouterr().out
    rows = re.findall(r"(\w+Agent) +(\d+) +\d+ +[\d.]+  They cost \$2\.00\.", printed)
    assert rows == [("RouterAgent", "0"), ("ReActAgent", "4"), ("PlanAndExecuteAgent", "2")]
    assert "scripted" in printed
