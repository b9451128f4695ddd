def test_the_demo_promotes_sound_items_and_rejects_the_miskeyed_one(cli):
    result = cli("demo", "--store", "memory")
    assert result.returncode == 0
    assert "100%" in result.stderr
    assert result.stdout.count("pretest, not scored") == 5
    assert result.stdout.count("promoted") >= 8
    assert "rejected" in next(line for line in result.stdout.splitlines() if "new-10" in line and "(" in line)
