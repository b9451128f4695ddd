"""Reports and subscores over HTTP."""

from dataclasses import replace

from hosting import hosted, shown_bank, sit


def test_a_delivery_server_gets_a_score_report_and_only_an_admin_the_boards():
    items = [replace(item, attributes={**item.attributes, "area": "xy"[n % 2]}) for n, item in enumerate(shown_bank())]
    with hosted(items, stop={"max_items": 12}, score={"subscores": "area", "decimals": 1}) as service:
        for person, digits in {"ada": "02468", "bob": "012", "cy": "3456789"}.items():
            session = sit(service.delivery, person, lambda item, digits=digits: item[-1] in digits)["session"]
        result = service.delivery.get(f"/sessions/{session}/result").json()
        page = service.delivery.get(f"/sessions/{session}/report")
        assert service.delivery.get(f"/sessions/{session[:-1]}2/report").status_code == 404
        assert service.delivery.get("/report").status_code == 403
        assert "3 examinees have a score" in service.admin.get("/report").text
    assert sum(each["items"] for each in result["subscores"].values()) == 12
    assert (page.headers["content-type"], page.headers["cache-control"]) == ("text/html; charset=utf-8", "no-store")
    assert f"Your score is {result['score']:.1f}".replace("-", "−") in page.text
