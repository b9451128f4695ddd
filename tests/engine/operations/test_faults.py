def test_no_acknowledged_response_is_lost_or_doubled_as_workers_and_nodes_die(
    real_redis, tmp_path, monkeypatch, request
):
    monkeypatch.syspath_prepend(request.config.rootpath)
    from benchmarks.storm import storm

    figures = storm(tmp_path, 1500, clients=4, worker_kills=1, node_kills=1)
    assert figures["Workers killed"] == figures["Nodes killed"] == 1
    assert figures["Calls sent again"] and all(figures["Sessions by node"])
    assert [count for name, count in figures.items() if name.startswith("Fault")] == [0] * 4
