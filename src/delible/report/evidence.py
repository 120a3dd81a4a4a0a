"""The auditor's page: what the checks found, what is guaranteed, and the history. It says nothing of the model."""

from delible.disk import timestamp
from delible.report.history import history_of
from delible.report.page import render
from delible.report.wording import Result, days_between


def evidence_page(result: Result, stores: list[Result], register: Result | None, uncovered: list[str]) -> str:
    claims, logged = (
        [store["claims"] for store in stores if store["claims"]],
        [one for one in stores if one["key"] or not one["status"]],
    )
    logs = [*([register | {"name": "the register"}] if register else []), *logged]
    repairs = [
        (log["name"], entry)
        for log in logs
        for entry in log["entries"]
        if entry["action"] == "repair" and entry.get("findings")
    ]
    # Without a register each log has its own key, so people cannot be matched between them.
    counts, by_itself = {store["barred"] for store in logged}, any(store["by_itself"] for store in stores)
    erased, even = max(counts - {None}, default=None), len(stores) == 1 or (len(counts) == 1 and not by_itself)
    if register:
        erased, even = max(register["erased"], (erased or 0) - register["unmatched"] if by_itself else 0), not by_itself
    statements: dict[tuple[str, str], list[str]] = {}
    for store in (one for one in stores if one["claims"]):
        statements.setdefault((store["claims"]["guarantee"], store["claims"]["statement"]), []).append(store["name"])
    return render(
        "evidence.html",
        result=result,
        failed=[check for check in result["checks"] if not check["ok"]],
        time=(now := timestamp()),
        stores=stores,
        logs=[log | {"history": history_of(log["entries"], plot=False)} for log in logs],
        register=register,
        pending=[one | {"days": one["since"] and days_between(one["since"], now)} for one in register["pending"]]
        if register
        else [],
        uncovered=uncovered,
        erased=erased,
        even=even,
        statements=statements,
        not_covered=list(dict.fromkeys(item for one in claims for item in one["not_covered"])),
        repairs=repairs,
    )
