from tools.benchmarks import table

RATES = {"ours": 1200.0, "peer": 4.0, "tuned": 300.0, "torch": 600.0}
RESULT = {
    "per_second": RATES,
    "spread": {name: (rate / 2, rate * 2) for name, rate in RATES.items()},
    "peak_bytes": {"ours": 1e9, "peer": 2.5e9},
    "ratio": 300,
    "ratio_tuned": 2,
    "peak_share": 0.5,
}


def test_the_table_shows_the_best_peer_with_its_spread(tmp_path):
    row = "| a | 1,200 (600–2,400) | 4.00 (2.00–8.00) | 600 (300–1,200) | **300.0** | 2.0 | 50% |"
    assert table.markdown({"a": RESULT}).splitlines()[2] == f"{row} 1.0, 2.5 |"
    table.draw({"a": RESULT}, tmp_path / "chart.svg")
    assert "300.0" in (tmp_path / "chart.svg").read_text()
