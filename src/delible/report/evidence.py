"""The auditor's page: what the checks found, what is guaranteed, and the history. It says nothing of the model."""

from delible.disk import timestamp
from delible.report.history import history_of
from delible.report.page import render
from delible.report.wording import Result


def evidence_page(result: Result, stores: list[Result]) -> str:
    claims = [store["claims"] for store in stores if store["claims"]]
    counts = {store["barred"] for store in stores}
    repairs = [
        (store["name"], entry)
        for store in stores
        for entry in store["entries"]
        if entry["action"] == "repair" and entry.get("findings")
    ]
    return render(
        "evidence.html",
        result=result,
        failed=[check for check in result["checks"] if not check["ok"]],
        time=timestamp(),
        stores=[store | {"history": history_of(store["entries"], plot=False)} for store in stores],
        # Each log has its own key, so people cannot be matched between them. A request to a folder bars them in all.
        erased=max(counts - {None}, default=None),
        even=len(stores) == 1 or (len(counts) == 1 and not any(store["by_itself"] for store in stores)),
        statements=list(dict.fromkeys((one["guarantee"], one["statement"]) for one in claims)),
        not_covered=list(dict.fromkeys(item for one in claims for item in one["not_covered"])),
        repairs=repairs,
    )
